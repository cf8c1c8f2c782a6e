"""LQR over a finite horizon, against a dense solve of the optimality conditions."""

import pickle
from functools import cache

import casadi as ca
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import codegen
from codegen import Model, Parameter, SolveError
from tests.support import example, one_step


@cache
def affine(nx, nu, precision="float64"):
    """x' = F z + d at the cost c + g'z + z'Hz / 2, with z = (x, u) and new data at each stage."""
    nz = nx + nu
    x, u = ca.SX.sym("x", nx), ca.SX.sym("u", nu)
    sizes = {"F": nx * nz, "d": nx, "H": nz * nz, "g": nz, "c": 1}
    F, d, H, g, c = symbols = [ca.SX.sym(name, size) for name, size in sizes.items()]

    def cost(z):
        return c + ca.dot(g, z) + ca.dot(z, ca.reshape(H, nz, nz) @ z) / 2

    model = Model(
        states=x,
        controls=u,
        parameters=[
            Parameter(s, np.zeros(sizes[name]), name=name, per_stage=True)
            for name, s in zip(sizes, symbols, strict=True)
        ],
        next_state=ca.reshape(F, nz, nx).T @ ca.vertcat(x, u) + d,
        horizon=3,
        stage_cost=cost(ca.vertcat(x, u)),
        terminal_cost=cost(ca.vertcat(x, ca.DM.zeros(nu))),
    )
    return codegen.load(model, precision)


def random_data(rng, nx, nu, N):
    nz = nx + nu
    roots = rng.normal(size=(N + 1, nz, nz))
    return {
        "F": rng.normal(size=(N + 1, nx, nz)) / np.sqrt(nx),
        "d": rng.normal(size=(N + 1, nx)),
        "H": roots @ roots.swapaxes(1, 2) / nz + 0.1 * np.eye(nz),
        "g": rng.normal(size=(N + 1, nz)),
        "c": rng.normal(size=N + 1),
    }


def solve_kkt(F, d, H, g, c, x0):
    """The plan, its cost, and the derivatives in x0 of the first control and first costate."""
    N, nx, nz = len(F) - 1, *F.shape[1:]
    n = N * nz + nx
    hessian, rows = np.zeros((n, n)), np.eye((N + 1) * nx, n)
    hessian[-nx:, -nx:], rows[nx:] = H[N, :nx, :nx], 0
    for k in range(N):
        stage, following = slice(k * nz, (k + 1) * nz), slice((k + 1) * nx, (k + 2) * nx)
        hessian[stage, stage] = H[k]
        rows[following, stage] = -F[k]
        rows[following, stage.stop : stage.stop + nx] = np.eye(nx)
    gradient = g.ravel()[:n]
    inverse = np.linalg.inv(np.block([[hessian, rows.T], [rows, np.zeros((len(rows),) * 2)]]))
    w = (inverse @ np.concatenate([-gradient, x0, d[:N].ravel()]))[:n]
    z = np.append(w, np.zeros(nz - nx)).reshape(N + 1, nz)
    cost = c.sum() + gradient @ w + w @ hessian @ w / 2
    first = slice(n, n + nx)
    return z[:, :nx], z[:N, nx:], cost, inverse[nx:nz, first], -inverse[first, first]


def assert_agrees_with_kkt(lib, seed, N, tolerance):
    rng, nx, nu = np.random.default_rng(seed), lib.nx, lib.nu
    data, x0 = random_data(rng, nx, nu, N), rng.normal(size=nx)
    # The problem is its own expansion, so the point must not matter.
    x_ref, u_ref = rng.normal(size=(N + 1, nx)), rng.normal(size=(N, nu))
    solver = lib.lqr(x_ref, u_ref, horizon=N)
    solver.parameters.update({name: table.reshape(N + 1, -1) for name, table in data.items()})
    plan = solver.solve(x0)

    def assert_close(found, expected):
        assert_allclose(found, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))

    x, u, cost, _, _ = solve_kkt(**data, x0=x0)
    assert (plan.converged, plan.iterations, plan.violation) == (True, 1, 0)
    assert_close(plan.x, x)
    assert_close(plan.u, u)
    assert_close(plan.cost, cost)
    assert_close(u_ref + solver.k + np.einsum("kai,ki->ka", solver.K, (x - x_ref)[:N]), u)
    assert_array_equal(plan.K, solver.K)
    assert_close(solver.Vxx[N], data["H"][N, :nx, :nx])
    for k in {0, N // 2, N - 1}:
        *_, K, Vxx = solve_kkt(**{name: table[k:] for name, table in data.items()}, x0=x0)
        assert_close(solver.K[k], K)
        assert_close(solver.Vxx[k], Vxx)


# The sizes take the Riccati step in scalars, in vector rows, and with many controls.
@pytest.mark.parametrize("nx, nu", [(3, 2), (7, 2), (2, 7)])
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), N=st.integers(1, 19))
def test_agrees_with_a_dense_kkt_solve(nx, nu, seed, N):
    assert_agrees_with_kkt(affine(nx, nu), seed, N, 1e-9)


def test_float32_agrees_with_a_dense_kkt_solve():
    assert_agrees_with_kkt(affine(3, 2, "float32"), seed=1, N=19, tolerance=1e-4)


def test_a_cost_with_no_minimum_names_its_stage():
    data = random_data(np.random.default_rng(0), 3, 2, N=3)
    data["H"][1, 4, 4] = -1e3
    solver = affine(3, 2).lqr()
    solver.parameters.update({name: table.reshape(4, -1) for name, table in data.items()})
    for attempt in (solver.solve, lambda: solver.K):
        with pytest.raises(SolveError, match=r"no minimum.*stage 1"):
            attempt()


def test_the_law_follows_the_parameters():
    solver = one_step().lqr()
    for w, r, u in [(1, 1, 0.5), (3, 1, 0.75), (1, 2, 1)]:
        solver.parameters.update(w=w, r=r)
        assert solver.control(0) == pytest.approx(u)
        assert solver.k[0] == pytest.approx(u)
        assert solver.K[0, 0] == pytest.approx(-w / (1 + w))
        assert solver.solve().u[0] == pytest.approx(u)
    assert pickle.loads(pickle.dumps(solver)).solve().u[0] == pytest.approx(1)


def test_a_bad_start_fails_and_leaves_no_trace():
    solver = one_step().lqr()
    for x0 in (np.nan, 1e300):
        with pytest.raises(SolveError):
            solver.solve(x0)
    assert solver.solve(0).u[0] == pytest.approx(0.5)


def test_solve_rolls_out_the_true_model_inside_the_bounds():
    lib = example("pendulum")
    solver = lib.lqr()
    plan = solver.solve([0.45, 0])
    assert plan.u.min() == -5 and abs(plan.x[-1, 0]) < 1e-2
    cost = lib.terminal_expansion(plan.x[-1]).l
    for k, (x, u) in enumerate(zip(plan.x, plan.u, strict=False)):
        assert_allclose(u, np.clip(solver.k[k] + solver.K[k] @ x, -5, 5), atol=1e-12)
        assert_allclose(plan.x[k + 1], lib.next_state(x, u), atol=1e-12)
        cost += lib.expansion(x, u).l
    assert plan.cost == pytest.approx(cost, rel=1e-12)


def test_reading_the_gains_leaves_the_plan_alone():
    watched, unwatched = example("pendulum").lqr(), example("pendulum").lqr()
    fallbacks = []
    for solver in (watched, unwatched):
        solver.control([0.1, 0])
        if solver is watched:
            assert solver.K.shape == (60, 1, 2)
        with pytest.raises(SolveError) as failure:
            solver.control([np.nan, 0])
        fallbacks.append(failure.value.control)
    assert fallbacks[0] == fallbacks[1] != 0


def test_the_solver_owns_its_reference():
    x_ref = np.array([0.1, 0])
    solver, expected = example("pendulum").lqr(x_ref), example("pendulum").lqr([0.1, 0]).k
    x_ref[0] = 3
    assert_array_equal(solver.k, expected)


@pytest.mark.parametrize("x_ref", [[1, 2, 3], [np.nan, 0], "upright", np.zeros((7, 2))])
def test_a_bad_reference_is_refused(x_ref):
    with pytest.raises(ValueError, match="x_ref"):
        example("pendulum").lqr(x_ref)


@cache
def chase():
    """One step after the moving target t, no further than x = 2."""
    x, u, t = sp.symbols("x u t")
    model = Model(
        states=x,
        controls=u,
        time=t,
        next_state=x + u,
        horizon=1,
        stage_cost=u**2,
        terminal_cost=(x - t) ** 2,
        constraints=[x <= 2],
        options={"lqr": {"u_ref": 0.125}},
    )
    return codegen.load(model)


def test_time_moves_the_plan_and_not_the_attributes():
    solver = chase().lqr(u_ref=0)
    assert solver.solve(0, t0=2).u[0] == pytest.approx(1.5)
    assert solver.k[0] == pytest.approx(0.5)
    assert solver.control(0, t=1) == pytest.approx(1)
    assert solver.solve(0).u[0] == pytest.approx(0.5)


def test_the_models_options_give_the_default_reference():
    assert chase().lqr().k[0] == pytest.approx(0.5 - 0.125)


def test_a_plan_that_breaks_a_constraint_is_not_converged():
    solver = chase().lqr()
    with pytest.raises(SolveError, match="x <= 2") as failure:
        solver.solve(0, t0=9)
    plan = failure.value.solution
    assert not plan.converged and plan.violation == pytest.approx(3)
    assert solver.solve(0, t0=1).converged


def test_model_linear_takes_matrices_with_a_cross_term():
    A, B, S = np.array([[1, 0.1], [-0.3, 1]]), np.array([[0], [0.1]]), np.array([[0.1], [0.2]])
    Q, R, Qf, N = np.diag([2, 1.0]), np.array([[0.5]]), np.array([[3, 1], [1, 2.0]]), 9
    plan = codegen.load(Model.linear(A, B, Q, R, S, Qf, horizon=N)).lqr().solve([1, -1])

    H = np.tile(np.block([[Q, S], [S.T, R]]), (N + 1, 1, 1))
    H[N, :2, :2] = Qf
    F, zeros = np.tile(np.hstack([A, B]), (N + 1, 1, 1)), np.zeros((N + 1, 3))
    _, u, cost, _, _ = solve_kkt(F, zeros[:, :2], H, zeros, zeros[:, 0], [1, -1])
    assert_allclose(plan.u, u, atol=1e-9)
    assert plan.cost == pytest.approx(cost, rel=1e-9)
