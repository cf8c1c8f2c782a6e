"""M ẋ = f, against CasADi's pivoting solver on numbers."""

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen
from codegen import Model, ModelError, Parameter
from codegen.derive.slopes import Slope
from codegen.derive.values import is_looped
from tests.discretisations import assert_same_expansion, rk4_step


def euler(x, u, matrix, forcing, **keywords):
    keywords = {"dt": 1, "horizon": 1, "integrator": "euler"} | keywords
    return Model(states=x, controls=u, mass_matrix=matrix, ode=forcing, **keywords)


def rates(model, x, u=0, parameters=()):
    problem = model.problem
    inputs = [problem.x, problem.u, problem.parameter_symbols(per_stage=False)]
    return ca.Function("f", inputs, [problem.dynamics])(x, u, parameters).full().ravel()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([0.1, 0.4, 1]), st.booleans())
def test_any_pattern_gives_the_solution_and_its_derivatives(seed, n, density, is_definite):
    random = np.random.default_rng(seed)
    x, u = ca.SX.sym("x", n), ca.SX.sym("u")
    pattern = (random.random((n, n)) < density) | np.eye(n, dtype=bool)[random.permutation(n)]
    matrix = ca.SX(n, n)
    for i, j in zip(*np.nonzero(pattern), strict=True):
        matrix[i, j] = random.normal() + ca.sin(x[random.integers(n)] + u) * random.integers(2)
    if is_definite:
        matrix = random.choice([-1, 1]) * (matrix @ matrix.T + ca.SX.eye(n))
    forcing = ca.cos(x) * u + x[::-1] ** 2
    problem = euler(x, u, matrix, forcing).problem
    slope, weights = Slope(problem), random.normal(size=n)
    hessian = ca.tril2symm(slope.hessian(ca.SX(weights)))
    ours = ca.Function("ours", [problem.z], [slope.value, slope.jacobian, hessian])

    z = ca.MX.sym("z", n + 1)
    M, f = ca.Function("parts", [ca.vertcat(x, u)], [ca.densify(matrix), forcing])(z)
    a = ca.solve(M, f, "lapacklu")
    theirs = ca.Function("f", [z], [a, ca.jacobian(a, z), ca.hessian(ca.dot(weights, a), z)[0]])
    point = random.normal(size=n + 1)
    for found, expected in zip(ours(point), theirs(point), strict=True):
        scale = 1 + np.abs(expected.full()).max()
        np.testing.assert_allclose(found.full(), expected.full(), atol=1e-9 * scale)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_pivot_may_vanish_away_from_the_start(precision):
    x, u = ca.SX.sym("x", 2), ca.SX.sym("u")
    # A reflection: symmetric and never singular, but each entry is zero somewhere.
    matrix = ca.blockcat([[ca.cos(x[0]), ca.sin(x[0])], [ca.sin(x[0]), -ca.cos(x[0])]])
    lib = codegen.load(euler(x, u, matrix, [u, 1]), precision)
    for angle in np.pi / 2 * np.array([0, 1, 1 + 1e-9, 2, -1, 0.3]):
        c, s, found = np.cos(angle), np.sin(angle), lib.expansion([angle, 0], 2)
        tolerance = 20 * np.finfo(precision).eps
        np.testing.assert_allclose(found.f, [angle + 2 * c + s, 2 * s - c], atol=tolerance)
        np.testing.assert_allclose(found.A[:, 0], [1 - 2 * s + c, 2 * c + s], atol=tolerance)


def test_a_parameter_may_take_away_symmetry_or_a_pivot():
    x, u, p = ca.SX.sym("x", 2), ca.SX.sym("u"), ca.SX.sym("p")
    for rows in ([[p, 1], [1, 2]], [[3, p], [1, 2]]):
        model = euler(x, u, rows, [1, 3], parameters=Parameter(p, 1))
        numbers = ca.evalf(ca.substitute(ca.blockcat(rows), p, 0)).full()
        np.testing.assert_allclose(rates(model, 0, 0, 0), np.linalg.solve(numbers, [1, 3]))


def test_a_matrix_that_stops_being_definite_far_away_is_never_silently_wrong():
    x, u = ca.SX.sym("x", 2), ca.SX.sym("u")
    model = euler(x, u, [[2 - (x[0] / 1000) ** 2, 1], [1, 2]], [1, 3])
    np.testing.assert_allclose(rates(model, [1000, 0]), [-1, 2])
    assert not np.isfinite(rates(model, [1000 * np.sqrt(2 - 1e-15), 0])).all()


def test_the_units_of_an_equation_do_not_matter():
    x, u = ca.SX.sym("x", 3), ca.SX.sym("u")
    matrix, units = np.array([[0, 2, 1], [1, 0, 3], [4, 1, 0]]), np.array([1e-12, 1, 1e12])
    model = euler(x, u, units[:, None] * matrix, units * (matrix @ [1, 2, 3]))
    np.testing.assert_allclose(rates(model, 0), [1, 2, 3], rtol=1e-14)


@pytest.mark.parametrize("below", [1, 0.5])
def test_a_banded_matrix_takes_work_in_proportion_to_its_size(below):
    n = 100
    x, u = ca.SX.sym("x", n), ca.SX.sym("u")
    band = 4 * np.eye(n) + np.eye(n, k=1) + below * np.eye(n, k=-1)
    model = euler(x, u, ca.sparsify(ca.DM(band)) + ca.diag(x**2), x + u)
    assert ca.n_nodes(model.problem.dynamics) < 100 * n
    point = np.linspace(-1, 1, n)
    expected = np.linalg.solve(band + np.diag(point**2), point + 1)
    np.testing.assert_allclose(rates(model, point, 1), expected, atol=1e-14)


def test_compiled_derivatives_with_time_a_running_cost_and_substeps():
    x, u, t = ca.SX.sym("x", 3), ca.SX.sym("u"), ca.SX.sym("t")
    matrix = ca.blockcat([[0, 2 + ca.sin(x[2]), t], [1, x[0], 0.3], [u, 0, 2 + x[1] ** 2]])
    forcing = ca.vertcat(x[1] * u, -ca.sin(x[0] + t), x[0] * x[2])
    cost = ca.sumsqr(x) * (1 + u**2)
    keywords = {"dt": 0.3, "time": t, "integrator": "rk4", "substeps": 3}
    model = euler(x, u, matrix, forcing, running_cost=cost, **keywords)
    assert is_looped(model.problem)
    ode = ca.Function("ode", [x, u, t], [ca.inv_minor(matrix) @ forcing, cost])
    step = rk4_step(ode, 3, 1, substeps=3)
    assert_same_expansion(codegen.load(model), step, [0.3, -0.2, 0.5], 0.4, 0.7, 0.3, 1e-13)


def test_a_dense_matrix_past_the_limit_is_refused():
    x, u = ca.SX.sym("x", 200), ca.SX.sym("u")
    with pytest.raises(ModelError, match=r"factoring mass_matrix .* limit"):
        euler(x, u, x @ x.T + ca.SX.eye(200), x + u)
