"""Model.linear, and the tables that long linear sums are printed as."""

import casadi as ca
import numpy as np
import pytest
import scipy.sparse

import codegen
from codegen import Model, ModelError, Parameter
from codegen.derive.calculus import jacobian
from codegen.derive.code import Routine
from codegen.emit.statements import statements


def test_a_dense_model_has_the_matrices_it_was_given():
    random, nx, nu = np.random.default_rng(0), 40, 3
    A, Q, Qf = random.normal(size=(3, nx, nx))
    (B, S), R = random.normal(size=(2, nx, nu)), [1, 2, 3]
    lib = codegen.load(Model.linear(scipy.sparse.csr_array(A), B, Q, R, S, Qf, horizon=1))
    x, u, Q, Qf = random.normal(size=nx), random.normal(size=nu), (Q + Q.T) / 2, (Qf + Qf.T) / 2
    found, end = lib.expansion(x, u), lib.terminal_expansion(x)
    for ours, expected in [
        (found.f, A @ x + B @ u), (found.A, A), (found.B, B),
        (found.l, x @ Q @ x / 2 + u @ (R * u) / 2 + x @ S @ u),
        (found.lx, Q @ x + S @ u), (found.lu, R * u + x @ S),
        (found.lxx, Q), (found.lux, S.T), (found.luu, np.diag(R)),
        (end.l, x @ Qf @ x / 2), (end.lx, Qf @ x), (end.lxx, Qf),
    ]:  # fmt: skip
        np.testing.assert_allclose(ours, expected, atol=1e-12)


def test_a_dense_row_is_a_few_statements():
    x, A = ca.SX.sym("x", 40), np.random.default_rng(0).normal(size=(40, 40))
    assert len(statements(Routine("f", "", {"y": A @ x}, {"x": x}), "float64")) <= 4 * 40


def test_a_large_product_of_symbols_is_not_taken_for_linear():
    x, p = ca.SX.sym("x", 40), ca.SX.sym("p")
    A = np.random.default_rng(0).normal(size=(40, 40))
    for factor, expected in ((p, 3 * A), (x[0], 2 * A + 2 * np.outer(A.sum(1), np.eye(40)[0]))):
        found = ca.Function("J", [x, p], [jacobian(factor * (A @ x), x)])(2, 3)
        np.testing.assert_allclose(found.full(), expected, atol=1e-12)


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-13), ("float32", 1e-4)])
def test_long_sums_in_any_form_keep_their_value(precision, tolerance):
    random, x, p, u = (
        np.random.default_rng(0),
        ca.SX.sym("x", 30),
        ca.SX.sym("p", 30),
        ca.SX.sym("u"),
    )

    def long_sum(symbols=x):
        return ca.dot(random.normal(size=symbols.numel()), symbols)

    shared = long_sum()
    rows = [
        shared, ca.sin(shared), shared + long_sum(), shared * shared, long_sum() - long_sum(),
        -long_sum(), 2 * long_sum(), long_sum() / 3, 3 / long_sum(), 1 - long_sum(),
        long_sum() + u, long_sum() * u, long_sum(p), long_sum() + long_sum(p), long_sum(x - p),
        long_sum(x[1:] - x[:-1]), long_sum(3 * x), long_sum(-x), long_sum(x[:25]),
        long_sum(x[:26]), long_sum(x[:27]), long_sum(x[:23]), ca.sum1(x) - x[3],
        ca.floor(long_sum()), ca.sqrt(50 + long_sum()), long_sum(x**2), 3 * x[0], x[0] + x[0],
        long_sum(x + u), long_sum(x / 7),
    ]  # fmt: skip
    values = random.normal(size=(2, 30))
    model = Model(
        states=x, controls=u, parameters=Parameter(p, values[1]), next_state=rows, horizon=1
    )
    expected = ca.Function("f", [x, p, u], [ca.vertcat(*rows)])(*values, 0.7).full().ravel()
    found = codegen.load(model, precision).next_state(values[0], 0.7)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def test_two_hundred_dense_states_are_within_the_limit():
    dense = np.random.default_rng(0).normal(size=(200, 200))
    assert Model.linear(dense, dense[:, :20], dense, 1, horizon=1).problem.description.nx == 200


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.ones((2, 3))}, r"A must have shape \(2, 2\), not \(2, 3\)"),
        ({"A": []}, "states must be 1 to 500"),
        ({"A": np.full((2, 2), np.nan)}, "A must be finite"),
        ({"B": [0, 1, 2]}, r"B must have shape \(2, 1\)"),
        ({"Q": [1, 2, 3]}, r"Q must have shape \(2, 2\)"),
        ({"Qf": "big"}, "Qf must be real numbers"),
        ({"stage_cost": 1}, "makes stage_cost itself"),
        ({"A": scipy.sparse.eye(10**6)}, "states must be 1 to 500 .* 1,000,000"),
        ({"B": np.ones((2, 101))}, "controls must be 1 to 100"),
        ({"A": np.ones((400, 400)), "B": np.ones(400)}, "161,201 nonzero .* 100,000. Reduce"),
    ],
)
def test_bad_matrices_are_refused(change, message):
    with pytest.raises(ModelError, match=message):
        Model.linear(**{"A": np.eye(2), "B": [0, 1], "Q": 1, "R": 1, "horizon": 1} | change)
