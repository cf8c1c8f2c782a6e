"""LQR over an infinite horizon."""

import math
import pickle
from functools import cache

import casadi as ca
import numpy as np
import pytest
from numpy.testing import assert_allclose

import codegen
from codegen import Model, ModelError, Parameter
from tests.support import example
from tests.test_lqr import affine, chase, random_data


@cache
def two_states(precision="float64"):
    x, u = ca.SX.sym("x", 2), ca.SX.sym("u")
    defaults = {"A": [0, 1, 0, 0], "B": [0, 1], "Q": [1, 1], "d": [0, 0]}
    A, B, Q, d = symbols = [ca.SX.sym(name, len(value)) for name, value in defaults.items()]
    model = Model(
        states=x,
        controls=u,
        parameters=[Parameter(s, defaults[n], n) for n, s in zip(defaults, symbols, strict=True)],
        next_state=ca.reshape(A, 2, 2).T @ x + B * u + d,
        horizon=30,
        stage_cost=(ca.dot(x, Q * x) + u**2) / 2,
    )
    return codegen.load(model, precision)


def forever(lib, *point, **parameters):
    return lib.lqr(*point, horizon=math.inf, parameters=parameters)


def test_a_delay_chain():
    solver = two_states().lqr(horizon=math.inf)
    assert_allclose(solver.Vxx, np.diag([1, 2]), atol=1e-12)
    assert_allclose(solver.K, np.zeros((1, 2)), atol=1e-12)
    assert_allclose(solver.k, np.zeros(1), atol=1e-12)


def test_the_law_follows_the_parameters():
    solver, golden = two_states().lqr(horizon=math.inf), (1 + math.sqrt(5)) / 2
    solver.control([0, 1])
    solver.parameters["A"] = [0, 0, 0, 1]
    assert solver.control([0, 1]) == pytest.approx(1 - golden)
    assert solver.Vxx[1, 1] == pytest.approx(golden)
    assert solver.solve([0, 1]).cost == pytest.approx(golden / 2)


def test_a_batch_has_each_items_own_law():
    solver = two_states().lqr(horizon=math.inf)
    solver.parameters["A"] = [0, 0, 0, 1]
    gain = (1 - math.sqrt(5)) / 2
    assert_allclose(solver.solve_batch([[0, 1], [0, 2]]).u[:, 0, 0], [gain, 2 * gain])
    plans = solver.solve_batch([[0, 1]] * 3, {"A": [[0, 0, 0, 1], [0, 0, 0, 0], [2, 0, 0, 0]]})
    assert_allclose(plans.u[:2, 0, 0], [gain, 0], atol=1e-12)
    assert plans.converged.tolist() == [True, True, False]


def test_an_unreachable_unstable_mode_is_named():
    with pytest.raises(ModelError, match=r"not stabilisable.*'x_0' \(eigenvalue 2\)"):
        forever(two_states(), A=[2, 0, 0, 0.5])


def test_an_unreachable_mode_is_found_in_any_coordinates():
    # A double integrator that is pushed on its position alone. Its eigenvalues are ill-conditioned.
    for T in np.random.default_rng(0).normal(size=(10, 2, 2)):
        A = T @ [[1, 1], [0, 1]] @ np.linalg.inv(T)
        with pytest.raises(ModelError, match="not stabilisable"):
            forever(two_states(), A=A.ravel(), B=T[:, 0])


def test_an_unreachable_mode_may_decay():
    solver = forever(two_states(), A=[0.5, 0, 0, 2])
    assert_allclose(solver.Vxx, np.diag([4 / 3, 2 + math.sqrt(5)]), atol=1e-12)


def test_an_unweighted_unstable_mode_is_still_stabilised():
    solver = forever(two_states(), A=[0, 0, 0, 2], Q=[0, 0])
    assert_allclose(solver.K, [[0, -1.5]], atol=1e-12)


def test_a_stable_model_with_no_state_cost_needs_no_control():
    solver = forever(two_states(), A=[0.5, 0.3, -0.2, 0.7], B=[0.3, 1], Q=[0, 0])
    assert_allclose(solver.K, [[0, 0]], atol=1e-12)


def test_an_unweighted_integrator_has_no_stabilising_solution():
    with pytest.raises(ModelError, match="no stabilising solution"):
        forever(two_states(), A=[0, 0, 0, 1], Q=[1, 0])


@pytest.mark.parametrize("dt", [1e-2, 1e-5])
def test_a_short_step_tends_to_the_continuous_gains(dt):
    solver = forever(two_states(), A=[1, dt, 0, 1], B=[0, dt])
    assert_allclose(solver.K, [[-1, -math.sqrt(3)]], rtol=2 * dt)


def test_float32_has_the_slow_poles_of_float64():
    fast = forever(two_states("float32"), A=[1, 1e-6, 0, 1], B=[0, 1e-6])
    assert_allclose(fast.K, [[-1, -math.sqrt(3)]], rtol=1e-4)
    leaking = forever(two_states("float32"), A=[1 - 1e-8, 0, 0, 2])
    assert leaking.Vxx[0, 0] == pytest.approx(0.5e8, rel=1e-6)


@pytest.mark.parametrize("unit", [1e-15, 1e-11, 1e11, 1e15])
@pytest.mark.parametrize("weight", [0, 1])
def test_the_units_of_the_states_do_not_matter(unit, weight):
    plain = forever(two_states(), A=[1, 0.1, 0, 1], B=[0, 0.1], Q=[1, weight])
    scaled = {"A": [1, 0.1 / unit, 0, 1], "B": [0, 0.1 * unit], "Q": [1, weight / unit**2]}
    assert_allclose(forever(two_states(), **scaled).K * [1, unit], plain.K, rtol=1e-9)


def test_the_point_must_be_an_equilibrium_of_the_given_parameters():
    with pytest.raises(ValueError, match=r"equilibrium.*'rate'"):
        forever(example("pendulum"), [0.3, 0])
    solver = forever(two_states(), [0, 0], -2, d=[0, 2])
    assert pickle.loads(pickle.dumps(solver)).k == solver.k


def test_it_is_the_limit_of_a_long_horizon():
    data = {name: t[0] for name, t in random_data(np.random.default_rng(3), 3, 2, 0).items()}
    parameters = {name: value.ravel() for name, value in data.items()} | {"d": 0}
    solver, long = forever(affine(3, 2), **parameters), affine(3, 2).lqr(horizon=300)
    long.parameters.update(parameters)
    for name in ("k", "K", "Vxx"):
        assert_allclose(getattr(solver, name), getattr(long, name)[0], atol=1e-9)


def test_it_balances_the_pendulum_inside_its_bounds():
    run = codegen.simulate(forever(example("pendulum")), 200, [0.45, 0])
    assert run.u.min() == -5 and np.abs(run.x[-1]).max() < 1e-6


def test_a_model_that_varies_in_time_is_refused():
    with pytest.raises(ValueError, match="vary in time"):
        forever(chase())


def test_the_quadrotor_needs_a_finite_horizon():
    lib = example("quadrotor")
    hover = [1.0 if name == "qw" else 0.0 for name in lib.states], lib.source.description.u_guess[0]
    with pytest.raises(ModelError, match=r"along 'qw' .*uncontrollable.*finite horizon"):
        forever(lib, *hover)
    start = np.array(hover[0])
    start[:3] = 0.1
    assert np.abs(lib.lqr(*hover).solve(start).x[-1, :3]).max() < 0.02
