"""codegen.lookup, against SciPy's splines."""

import pickle
from functools import cache
from operator import add, mul, sub, truediv

import casadi as ca
import numpy as np
import pytest
import sympy as sp
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.optimize import brentq

import codegen
from codegen import Model, ModelError, lookup
from codegen.model import tables

RANDOM = np.random.default_rng(0)


def table(knots, kind, periodic):
    values = np.sin(3 * knots) + knots / 4
    values[-1] = values[0] if periodic else values[-1]
    return knots, values, kind, periodic


def uneven(count):
    return np.concatenate([[-1], np.sort(RANDOM.uniform(-1, 2, count - 2)), [2]])


TABLES = [
    table(np.array([-1.0, 2]), "linear", False),
    table(uneven(6), "linear", False),
    table(uneven(5), "linear", True),
    table(uneven(3), "cubic", False),
    table(uneven(7), "cubic", False),
    table(uneven(40), "cubic", True),
    table(np.linspace(-1, 2, 3000), "cubic", False),
    table(-1 + 3 * np.linspace(0, 1, 500) ** 1.5, "linear", False),
]
POINTS = [*RANDOM.uniform(-4, 5, 60), *TABLES[1][0], -1e6]


def reference(x, order, knots, values, kind, periodic):
    if kind == "linear":
        spline = make_interp_spline(knots, values, k=1)
    else:
        spline = CubicSpline(knots, values, bc_type="periodic" if periodic else "not-a-knot")
    if periodic:
        return spline(knots[0] + (x - knots[0]) % (knots[-1] - knots[0]), order)
    inside = np.clip(x, knots[0], knots[-1])
    return spline(inside, order) * (order == 0 or inside == x)


@cache
def every_table(front_end, precision="float64"):
    """State i goes through table i."""
    if front_end == "sympy":
        x, u = sp.symbols(f"x:{len(TABLES)}"), sp.Symbol("u")
    else:
        kind = getattr(ca, front_end)
        x, u = [kind.sym(f"x{i}") for i in range(len(TABLES))], kind.sym("u")
    looked_up = [lookup(state + u, *given) for state, given in zip(x, TABLES, strict=True)]
    return codegen.load(Model(states=x, controls=u, next_state=looked_up, horizon=1), precision)


@pytest.mark.parametrize("front_end", ["SX", "MX"])
def test_the_front_ends_agree(front_end):
    for x in POINTS:
        found, expected = (
            every_table(name).next_state(np.full(len(TABLES), x), 0)
            for name in (front_end, "sympy")
        )
        np.testing.assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize("kind", [ca.SX, ca.MX])
@pytest.mark.parametrize("mode", ["allow_forward", "allow_reverse"])
def test_casadi_itself_differentiates_it(kind, mode):
    x = kind.sym("x")
    y = lookup(x, *TABLES[4])
    slope = ca.jacobian(y, x, {mode: False})
    f = ca.Function("f", [x], [ca.vertcat(y, slope, ca.jacobian(slope, x, {mode: False}))])
    np.testing.assert_allclose(
        f(0.3).full()[:, 0], [reference(0.3, n, *TABLES[4]) for n in range(3)]
    )


def test_compiled_values_and_derivatives():
    for x in POINTS:
        found = every_table("sympy").expansion(np.full(len(TABLES), x), 0)
        for order, ours in enumerate([found.f, found.B[:, 0], found.fuu[:, 0, 0]]):
            expected = [reference(x, order, *given) for given in TABLES]
            np.testing.assert_allclose(ours, expected, rtol=1e-8, atol=1e-8)


def test_casadi_may_simplify_around_a_table():
    x, u = ca.SX.sym("x", 1), ca.SX.sym("u")
    a, b = (tables.entry(np.array(row), tables.segment(np.array([0.0, 1, 2]), x))
            for row in ([2.0, 3], [5.0, 7]))  # fmt: skip
    terms = [a, b, -a, 2 * a, 3 * a, b / 3, a * u, a * a, u, 0.5]
    mixed = [op(p, q) for op in (add, sub, mul, truediv) for p in terms for q in terms]
    cost = ca.dot(RANDOM.random(len(mixed)), ca.vertcat(*mixed))
    lib = codegen.load(Model(states=x, controls=u, next_state=x, horizon=1, stage_cost=cost))
    expected = float(ca.Function("cost", [x, u], [cost])(1.5, 0.3))
    assert lib.values(1.5, 0.3).l == pytest.approx(expected, rel=1e-13)


def test_single_precision():
    for x in POINTS[:-1]:
        found = every_table("SX", "float32").next_state(np.full(len(TABLES), x), 0)
        np.testing.assert_allclose(found, [reference(x, 0, *t) for t in TABLES], atol=2e-5)


def test_nan_stays_nan_and_infinity_holds_the_end():
    lib = every_table("SX")
    assert np.isnan(lib.next_state(np.full(len(TABLES), np.nan), 0)).all()
    for x, end in ((-np.inf, 0), (np.inf, -1)):
        expected = [np.nan if periodic else values[end] for _, values, _, periodic in TABLES]
        np.testing.assert_allclose(lib.next_state(np.full(len(TABLES), x), 0), expected)


@pytest.mark.parametrize("given", TABLES)
def test_numbers_give_numbers(given):
    expected = [reference(x, 0, *given) for x in POINTS]
    np.testing.assert_allclose(lookup(np.array(POINTS), *given), expected, atol=1e-9)
    assert type(lookup(1, *given)) is float


def test_cubic_reproduces_a_cubic_up_to_its_ends():
    knots, x = np.array([0, 0.5, 2, 2.25, 3]), np.linspace(0, 3, 31)
    found = lookup(x, knots, knots**3 - 2 * knots, "cubic")
    np.testing.assert_allclose(found, x**3 - 2 * x, atol=1e-13)


def test_a_periodic_cubic_is_smooth_across_its_seam():
    x = sp.Symbol("x")
    curve = lookup(x, [0, 1, 1.5, 4], [1, 3, -1, 1], "cubic", periodic=True)
    for order in range(3):
        before, after = (float(curve.diff(x, order).subs(x, 4 + d)) for d in (-1e-9, 1e-9))
        assert before == pytest.approx(after, abs=1e-6)


def test_sympy_treats_it_as_any_function():
    x, given = sp.Symbol("x"), TABLES[4]
    curve = lookup(x / 2, *given)
    assert curve == lookup(x / 2, *given) == pickle.loads(pickle.dumps(curve))
    assert curve != lookup(x / 2, *TABLES[3])
    assert curve.free_symbols == {x}
    for order in range(5):
        derivative, expected = curve.diff(x, order), reference(np.pi / 2, order, *given) / 2**order
        assert float(derivative.subs(x, sp.pi)) == pytest.approx(expected)
        assert derivative.evalf(subs={x: np.pi}) == pytest.approx(expected)
        assert sp.lambdify(x, derivative)(np.pi) == pytest.approx(expected)
    assert curve.diff(x).subs(x, 100) == 0
    assert sp.simplify(curve * (x + 1) - curve * x) == curve


def test_vectors_go_entry_by_entry():
    a, b, y = *sp.symbols("a b"), ca.SX.sym("y", 1, 2)
    line = [0, 1], [0, 10]
    assert lookup(sp.Matrix([a, b]), *line) == sp.Matrix(lookup([a, b], *line))
    found = ca.Function("f", [y], [lookup(y, *line)])(np.array([[0.2, 3]]))
    np.testing.assert_allclose(found, [[2, 10]])


def test_a_potential_that_sympy_differentiates_drives_a_model():
    x, v, u = sp.symbols("x v u")
    knots = np.linspace(-3, 3, 200)
    force = -lookup(x, knots, knots**2 / 2, "cubic").diff(x)
    model = Model(states=[x, v], controls=u, ode=[v, force + u], dt=1, substeps=100, horizon=1)
    found = codegen.load(model).expansion([1, 0], 0)
    np.testing.assert_allclose(found.A, [[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]])


def test_a_solve_through_a_table():
    x, u = sp.symbols("x u")
    knots = np.linspace(0, 3, 50)
    engine = lookup(u, knots, np.sqrt(1 + knots), "cubic")
    model = Model(states=x, controls=u, next_state=x + engine, horizon=20, u_min=0, u_max=3,
                  stage_cost=u**2, terminal_cost=(x - 35) ** 2)  # fmt: skip
    spline = CubicSpline(knots, np.sqrt(1 + knots))
    best = brentq(lambda u: u + (20 * spline(u) - 35) * spline(u, 1), 0, 3)
    np.testing.assert_allclose(codegen.load(model).ilqr().solve([0]).u, best, rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1, 2], [0, 1]), "3 knots but 2 values"),
        (([0], [1]), "1 knots; the limits are 2"),
        ((np.arange(10**6), np.arange(10**6)), "the limits are 2 to 100,000"),
        (([0, 2, 1], [0, 1, 2]), r"increase, but knots\[1\] is 2 and knots\[2\] is 1"),
        (([0, 1, 1], [0, 1, 2]), "repeated"),
        (([0, 1], [0, np.nan]), "values must be finite"),
        (([0, 1e-200], [0, 1]), "slopes must stay below"),
        (([0, np.inf], [0, 1]), "knots must be finite"),
        (([0, 1], [0, sp.Symbol("a")]), "values must be real numbers"),
        (([0, 1], [0, ca.SX.sym("a")]), "values must be real numbers"),
        (([0, 1, 2, 3], [[0, 1], [2, 3]]), "one row"),
        (([0, 1], [0, 1], "qubic"), "Did you mean 'cubic'"),
        (([0, 1], [0, 1], "linear", True), "end on the value that it starts with"),
    ],
)
def test_a_bad_table_is_refused(arguments, message):
    with pytest.raises(ModelError, match=f"lookup: .*{message}"):
        lookup(sp.Symbol("x"), *arguments)
