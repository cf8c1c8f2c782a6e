"""First and second derivatives from the compiled C, against finite differences and closed forms."""

from functools import cache
from random import Random

import casadi as ca
import numpy as np
import pytest
import sympy as sp
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import codegen
from codegen import Model, Parameter
from codegen.derive.values import is_looped
from tests.expressions import (
    Compiled,
    Separate,
    a,
    assert_rows_close,
    b,
    casadi_expressions,
    differences,
    sympy_expressions,
)


def assert_matches_differences(compiled, names, point):
    rows = np.flatnonzero(np.isfinite(compiled.values(point)))
    gradients = differences(compiled.values, point)
    hessians = differences(lambda at: compiled.derivatives(at)[0], point)
    for found, expected in zip(compiled.derivatives(point), (gradients, hessians), strict=True):
        expected = np.nan_to_num(expected, nan=np.inf)  # so that a NaN never passes
        assert_rows_close([names[row] for row in rows], found[rows], expected[rows], 1e-6, point)


@pytest.mark.parametrize("front_end", ["sympy", "casadi"])
def test_every_function(front_end):
    if front_end == "sympy":
        arguments, expressions = [a, b], sympy_expressions()
    else:
        arguments = [ca.SX.sym("a"), ca.SX.sym("b")]
        expressions = [e for e in casadi_expressions(*arguments) if not e.is_op(ca.OP_CONSTPOW)]
    compiled = Separate(arguments, expressions)
    for point in [(0.3, 0.7), (-0.6, 1.3), (1.4, -0.45), (-1.7, -0.6), (0.1, -2.2), (1.6, 0.45)]:
        assert_matches_differences(compiled, expressions, point)


# Smooth and finite for any arguments, and slow to grow.
UNARY = [
    ca.sin, ca.cos, ca.tanh, ca.atan, ca.asinh, ca.erf,
    lambda e: -e, lambda e: e / 3, lambda e: ca.exp(-(e**2)), lambda e: ca.log(1 + e**2),
    lambda e: ca.sqrt(2 + ca.sin(e)), lambda e: ca.asin(ca.cos(e) * 0.8),
    lambda e: ca.fmax(e, 0) ** 5 / (1 + e**6), lambda e: 1 / (1 + ca.exp(e)),
    lambda e: ca.if_else(e > -1, ca.exp(-1 / ca.sqrt(e + 1) ** 4), 0),
]  # fmt: skip
BINARY = [
    lambda p, q: (p + q) / 2, lambda p, q: p - q / 2, lambda p, q: p * ca.tanh(q),
    lambda p, q: p / (1 + q**2), lambda p, q: ca.atan2(p, 1 + q**2), lambda p, q: p / ca.cosh(q),
    lambda p, q: (2 + ca.cos(p)) ** ca.sin(q), lambda p, q: ca.sqrt(1 + p**2 + q**2),
]  # fmt: skip


@settings(max_examples=3, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_random_expressions(seed):
    """Each is built on earlier ones, so they share subexpressions."""
    random, arguments = Random(seed), ca.vertsplit(ca.SX.sym("a", 3))
    expressions = [*arguments]
    for _ in range(9):
        outer, inner = random.choice(UNARY), random.choice(BINARY)
        expressions.append(outer(inner(*random.choices(expressions, k=2))))
    compiled = Compiled(arguments, expressions)
    reference = ca.Function("reference", arguments, [ca.vertcat(*expressions)])
    for _ in range(5):
        point = [random.uniform(-1.5, 1.5) for _ in arguments]
        expected = reference(*point).full().ravel()
        assert_rows_close(expressions, compiled.values(point), expected, 1e-13, point)
        assert_matches_differences(compiled, expressions, point)


ZERO, EYE = np.zeros((2, 2)), np.eye(2)
FIRST = np.diag([1, 0])


def norms():
    """The length of (a, b), as people write it."""
    p, q = ca.SX.sym("a"), ca.SX.sym("b")
    v, w = sp.Matrix([a, b]), ca.vertcat(p, q)
    in_sympy = [
        sp.sqrt(a**2 + b**2), (a**2 + b**2) ** 0.5, v.norm(), sp.sqrt(v.dot(v)),
        sp.sqrt(((a + b) ** 2 + (a - b) ** 2) / 2), sp.codegen.cfunctions.hypot(a, b),
    ]  # fmt: skip
    in_casadi = [
        ca.norm_2(w), ca.norm_fro(w), ca.hypot(p, q), ca.sqrt(ca.sumsqr(w)), ca.sqrt(w.T @ w),
        (p * p + q * q) ** 0.5, ca.sqrt(ca.bilin(ca.DM([[1, 2], [-2, 1]]), w, w)),
    ]  # fmt: skip
    return {"sympy": ([a, b], in_sympy), "casadi": ([p, q], in_casadi)}


@pytest.mark.parametrize(
    ("front_end", "precision"), [("sympy", "float64"), ("casadi", "float64"), ("casadi", "float32")]
)
def test_norms_at_zero(front_end, precision):
    arguments, lengths = norms()[front_end]
    first = arguments[0]
    cases = [
        case
        for n in lengths
        for case in [
            (n**2, 2 * EYE),
            (3 * n * n, 6 * EYE),
            (n**3, ZERO),
            (first * n, None),
            (n, None),
        ]
    ]
    expressions = [expression for expression, _ in cases]
    compiled = Compiled(arguments, expressions, precision)
    gradients, hessians = compiled.derivatives([0, 0])
    assert not compiled.values([0, 0]).any()
    np.testing.assert_allclose(gradients, 0, atol=1e-9)
    for (expression, expected), found in zip(cases, hessians, strict=True):
        assert np.isfinite(found).all(), expression
        if expected is not None:
            np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=str(expression))


# An expression, a point, and the gradient and Hessian there.
AWKWARD = [
    (abs(a), (-2, 0), (-1, 0), ZERO),
    (a * abs(a), (0, 0), (0, 0), ZERO),
    (abs(a) ** 2, (0, 0), (0, 0), 2 * FIRST),
    (abs(a) ** 3, (0, 0), (0, 0), ZERO),
    (abs(a) ** 2.0, (0, 0), (0, 0), 2 * FIRST),
    (abs(a) ** 2.5, (0, 0), (0, 0), ZERO),
    (sp.sign(a) * abs(a) ** 2.2, (0, 0), (0, 0), ZERO),
    (sp.Max(a, 0) ** 2, (-1, 0), (0, 0), ZERO),
    (sp.Max(a, 0) ** 2, (2, 0), (4, 0), 2 * FIRST),
    (sp.Max(a, 0) ** 1.5, (-1, 0), (0, 0), ZERO),
    (sp.sqrt(sp.Max(a, 0)), (-1, 0), (0, 0), ZERO),
    (sp.Max(sp.sqrt(abs(a)), 1), (0, 0), (0, 0), ZERO),
    (sp.asin(sp.Min(a, 1)), (2, 0), (0, 0), ZERO),
    (sp.acos(sp.Max(-1, sp.Min(a, 1))), (-2, 0), (0, 0), ZERO),
    (sp.sinc(a), (0, 0), (0, 0), -FIRST / 3),
    (sp.acot(a), (1, 0), (-0.5, 0), FIRST / 2),
    (1 / (1 + sp.exp(-a)), (-800, 0), (0, 0), ZERO),
    (b / (2 + sp.exp(-2 * a)), (0, 3), (2 / 3, 1 / 3), [[-4 / 9, 2 / 9], [2 / 9, 0]]),
    (sp.acosh(sp.Max(a, 1)), (0, 0), (0, 0), ZERO),
    (sp.tanh(a), (800, 0), (0, 0), ZERO),
    (sp.sech(a), (800, 0), (0, 0), ZERO),
    (sp.Mod(a, b), (-1, 3), (1, 1), ZERO),
    (1 / (3 * (1 + sp.exp(a)) * (1 + sp.exp(b)) ** 2), (800, 800), (0, 0), ZERO),
    (sp.sech(a), (0, 0), (0, 0), -FIRST),
    # The branch that is not taken is undefined.
    (sp.Piecewise((sp.sqrt(a), a > 0), (b, True)), (-1, 0), (0, 1), ZERO),
    (sp.Piecewise((sp.sqrt(a), a > 0), (b, True)), (0, 0), (0, 1), ZERO),
    (sp.Piecewise((a * sp.log(a), a > 0), (a * b, True)), (0, 2), (2, 0), 1 - EYE),
    (sp.Piecewise((b / a, sp.Ne(a, 0)), (b**2, True)) ** 2, (0, 1), (0, 4), 12 * (EYE - FIRST)),
    (sp.Piecewise((a**2, a < 2), (sp.acosh(a) * b, True)) * b, (0, 1), (0, 0), 2 * FIRST),
]


@cache
def awkward():
    return Separate([a, b], [case[0] for case in AWKWARD])


@pytest.mark.parametrize("row", range(len(AWKWARD)), ids=lambda row: str(AWKWARD[row][0]))
def test_kinks_edges_and_branches(row):
    _, point, gradient, hessian = AWKWARD[row]
    gradients, hessians = awkward().derivatives(point)
    np.testing.assert_allclose(gradients[row], gradient, atol=1e-9)
    np.testing.assert_allclose(hessians[row], hessian, atol=1e-9)


def vehicle(**discretisation):
    """Time, parameters, quadratic drag, all three costs, and branches that are undefined."""
    x, y, speed, push, turn, drag, t = sp.symbols("x y speed push turn drag t")
    barrier = sp.Piecewise((sp.log(x - 4) * speed, x > 5), (x * y, True))
    rates = [
        speed * sp.cos(y + turn) + t * x,
        sp.sin(t) * turn + barrier,
        push * sp.exp(-x * turn) - drag * speed * sp.sqrt(speed**2 + y**2),
    ]
    if discretisation:
        discretisation |= {"ode": rates, "running_cost": sp.cos(x * push + t) + barrier * turn}
    return Model(
        states=[x, y, speed],
        controls=[push, turn],
        parameters=[Parameter(drag, 0.3)],
        time=t,
        dt=0.2,
        horizon=5,
        stage_cost=(x * turn - t) ** 2 + sp.sin(push * speed) + barrier,
        terminal_cost=drag * sp.cosh(x * speed) + t * y**3 + barrier,
        **(discretisation or {"next_state": rates}),
    )


@pytest.mark.parametrize(
    ("discretisation", "looped"),
    [
        ({}, False),
        ({"integrator": "euler", "substeps": 2}, False),
        ({"integrator": "rk4"}, False),
        ({"integrator": "midpoint", "substeps": 100}, True),
    ],
    ids=str,
)
def test_a_stage_and_the_terminal_cost(discretisation, looped):
    model = vehicle(**discretisation)
    assert is_looped(model.problem) == looped
    lib, when = codegen.load(model), {"t": 0.7, "parameters": {"drag": 0.5}}

    def values(z):
        found = lib.values(z[:3], z[3:], **when)
        return np.array([*found.f, found.l, found.terminal_cost])

    def expansion(z):
        """The values, gradients and Hessians of f, l and the terminal cost."""
        e, end = lib.expansion(z[:3], z[3:], **when), lib.terminal_expansion(z[:3], **when)
        gradients = np.block([[e.A, e.B], [e.lx, e.lu], [end.lx, np.zeros(2)]])
        fzz = np.block([[e.fxx, e.fux.swapaxes(1, 2)], [e.fux, e.fuu]])
        lzz = np.block([[e.lxx, e.lux.T], [e.lux, e.luu]])
        return [*e.f, e.l, end.l], gradients, np.array([*fzz, lzz, np.pad(end.lxx, (0, 2))])

    for z in np.array([[0.3, -0.4, 0.8, 0.5, -0.2], [5.5, 0.1, -0.2, -0.3, 0.1]]):
        found, gradients, hessians = expansion(z)
        np.testing.assert_allclose(found, values(z), rtol=1e-12)
        np.testing.assert_allclose(gradients, differences(values, z), rtol=1e-7, atol=1e-8)
        expected = differences(lambda at: expansion(at)[1], z)
        np.testing.assert_allclose(hessians, expected, rtol=1e-7, atol=1e-8)
    assert all(np.isfinite(part).all() for part in expansion(np.zeros(5)))
