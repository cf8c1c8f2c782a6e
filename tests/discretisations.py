"""One stage of an ode, written apart from the product, and IPOPT on a horizon of them.

An ode here is a function (x, u, t) -> (rate, running cost) of CasADi expressions, and a step is a
CasADi function (z, t, dt) -> (next state, cost).
"""

import casadi as ca
import numpy as np


def rk4_step(ode, nx, nu, substeps=1):
    def substep(x, u, t, h):
        def rate(y, when):
            return ca.vertcat(*ode(y[:nx], u, when))

        y = ca.vertcat(x, 0)
        k1 = rate(y, t)
        k2 = rate(y + h / 2 * k1, t + h / 2)
        k3 = rate(y + h / 2 * k2, t + h / 2)
        k4 = rate(y + h * k3, t + h)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y[:nx], y[nx]

    return _step(substep, nx, nu, substeps)


def radau_step(ode, nx, nu, substeps=1):
    """Collocation at CasADi's Radau points, by its own root finder."""
    nodes = ca.collocation_points(3, "radau")
    slopes, _, weights = ca.collocation_coeff(nodes)
    points, given = ca.MX.sym("points", 3 * nx), ca.MX.sym("given", nx + nu + 2)
    x, u, t, h = ca.vertsplit(given, [0, nx, nx + nu, nx + nu + 1, nx + nu + 2])
    at = points.reshape((nx, 3))
    rates, costs = zip(*(ode(at[:, i], u, t + nodes[i] * h) for i in range(3)), strict=True)
    residual = ca.vec(ca.horzcat(x, at) @ slopes - h * ca.horzcat(*rates))
    cost = h * ca.horzcat(*costs) @ weights
    equations = ca.Function("equations", [points, given], [residual, cost]).expand()
    solve = ca.rootfinder("solve", "newton", equations, {"abstol": 0, "abstolStep": 1e-12})

    def substep(x, u, t, h):
        given = ca.vertcat(x, u, t, h)
        found = solve(ca.repmat(x, 3), given)[0]
        return found[-nx:], equations(found, given)[1]

    return _step(substep, nx, nu, substeps)


def _step(substep, nx, nu, substeps):
    z, t, dt = ca.MX.sym("z", nx + nu), ca.MX.sym("t"), ca.MX.sym("dt")
    x, cost, h = z[:nx], 0, dt / substeps
    for i in range(substeps):
        x, more = substep(x, z[nx:], t + i * h, h)
        cost += more
    return ca.Function("step", [z, t, dt], [x, cost])


def assert_same_expansion(lib, step, x, u, t, dt, tolerance, parameters=None):
    """The library's values and first and second derivatives are those of `step`."""
    z, nx = ca.MX.sym("z", lib.nx + lib.nu), lib.nx
    y = ca.vertcat(*step(z, t, dt))
    hessians = [ca.hessian(entry, z)[0] for entry in ca.vertsplit(y)]
    reference = ca.Function("reference", [z], [y, ca.jacobian(y, z), *hessians])
    y, J, *H = (part.full() for part in reference(np.append(x, u)))
    H, found = np.array(H), lib.expansion(x, u, parameters, t)
    expected = {
        "f": y[:nx, 0], "A": J[:nx, :nx], "B": J[:nx, nx:],
        "l": y[nx, 0], "lx": J[nx, :nx], "lu": J[nx, nx:],
        "lxx": H[nx, :nx, :nx], "lux": H[nx, nx:, :nx], "luu": H[nx, nx:, nx:],
        "fxx": H[:nx, :nx, :nx], "fux": H[:nx, nx:, :nx], "fuu": H[:nx, nx:, nx:],
    }  # fmt: skip
    for name, value in expected.items():
        margin = tolerance * (1 + np.abs(value).max())
        np.testing.assert_allclose(getattr(found, name), value, rtol=0, atol=margin, err_msg=name)


def ipopt(opti, **options):
    quiet = {"print_level": 0, "sb": "yes", "tol": 1e-10, "bound_relax_factor": 0, "max_iter": 200}
    opti.solver("ipopt", {"print_time": False}, quiet | options)
    return opti.solve()
