"""MPPI's update, against NumPy and closed forms."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import codegen
from codegen import Model, SolveError
from tests.sampling import normals, rough, staircase

X0, T0, GAIN, WALL, WEIGHT = [0.2, -0.3], 1.5, 1.3, 1.1, 2.0
GOAL = np.linspace(0.5, 1, 8)
TIMES = T0 + 0.5 * np.arange(7)
LOW, HIGH = np.array([-1, -0.5]), np.column_stack([0.6 + TIMES / 10, np.full(7, 0.5)])
COVARIANCE = np.array([[0.09, 0.03], [0.03, 0.04]])


def rough_costs(controls):
    """The cost of each sequence, and the sum of its excess over the wall."""
    a, b = np.multiply.outer(X0, np.ones(len(controls)))
    cost = breach = 0
    for (u, v), t, goal in zip(controls.transpose(1, 2, 0), TIMES, GOAL, strict=False):
        excess = np.maximum(v - 0.2, 0)
        cost += (a - goal) ** 2 + b**2 + 0.3 * (a < b) + (u**2 + v**2) / 10
        cost += 3 * excess**2 + 0.5 * excess
        a, b = a + GAIN * u / 2, b + np.floor(4 * v) / 8 + np.sin(t) / 10
        breach += np.maximum(a - WALL, 0)
    return cost + a**2 + b**2, breach


def numpy_update(mean, standard, covariance, temperature, base=None, correlation=0):
    """The new mean, the effective sample size and the free energy."""
    lags = abs(np.subtract.outer(range(7), range(7)))
    joint = np.kron(correlation**lags, covariance)
    noise = standard.reshape(len(standard), -1) @ np.linalg.cholesky(joint).T
    samples = mean.ravel() + noise
    cost, breach = rough_costs(np.clip(samples.reshape(standard.shape), LOW, HIGH))

    theta, precision = mean.ravel(), np.linalg.inv(joint)
    bar = theta if base is None else np.broadcast_to(base, mean.shape).ravel()
    J = cost + WEIGHT * breach + temperature * samples @ precision @ (theta - bar)
    weights = softmax(-J / temperature)
    J -= temperature / 2 * (theta @ precision @ theta - bar @ precision @ bar)
    free_energy = -temperature * (logsumexp(-J / temperature) - np.log(len(J)))
    moved = np.clip((weights @ samples).reshape(mean.shape), LOW, HIGH)
    return moved, 1 / (weights @ weights), free_energy


@pytest.mark.parametrize(
    "sigma, covariance, extra",
    [
        (0.3, 0.09 * np.eye(2), {}),
        ([0.3, 0.1], np.diag([0.09, 0.01]), {"base": 0}),
        (COVARIANCE, COVARIANCE, {"correlation": 0.6}),
        (COVARIANCE, COVARIANCE, {"correlation": 0.6, "base": np.linspace([0, 0.1], [0.2, 0], 7)}),
    ],
)
def test_updates_match_numpy_on_the_same_noise(sigma, covariance, extra):
    samples, temperature, seed = 333, 0.7, 2**40 + 7
    solver = rough().mppi(
        samples, sigma, temperature, 1, seed=seed, constraint_weight=WEIGHT, **extra
    )
    solver.parameters.update(goal=GOAL, gain=GAIN, wall=WALL)
    mean = np.full((7, 2), 0.1)
    solver.solve(X0, u_guess=mean, t0=T0)
    for update in range(3):
        standard = normals(samples, 7, 2, seed, update)
        mean, *figures = numpy_update(mean, standard, covariance, temperature, **extra)
        plan = solver.solution
        assert_allclose(plan.u, mean, atol=1e-10)
        assert_allclose([plan.effective_samples, plan.free_energy], figures, rtol=1e-9)
        assert_allclose(plan.cost, rough_costs(mean[None])[0][0])
        assert plan.temperature == temperature and not plan.K.any()

        solver.control(X0, t=T0)
        mean = np.clip(np.vstack([mean[1:], mean[-1]]), LOW, HIGH)


A, B = np.array([[1, 0.2], [-0.1, 0.9]]), np.array([[0.1, 0], [0.2, 0.3]])
Q, HORIZON, START = np.diag([2.0, 1.0]), 6, np.array([1.0, -0.5])


@cache
def linear():
    return codegen.load(Model.linear(A, B, Q, np.zeros((2, 2)), horizon=HORIZON))


@pytest.mark.parametrize("covariance", [0.25 * np.eye(2), np.array([[0.5, 0.2], [0.2, 0.3]])])
def test_with_a_base_of_zero_the_mean_tends_to_the_lqr_plan(covariance):
    temperature = 0.5
    R, V, gains, log_volume = temperature * np.linalg.inv(covariance), Q, [], 0
    for _ in range(HORIZON):
        Quu = R + B.T @ V @ B
        gains.insert(0, -np.linalg.solve(Quu, B.T @ V @ A))
        V = Q + A.T @ V @ (A + B @ gains[0])
        log_volume += np.log(np.linalg.det(Quu) / np.linalg.det(R))
    x, optimum = START, []
    for K in gains:
        optimum.append(K @ x)
        x = A @ x + B @ optimum[-1]

    errors = []
    for samples in (2**10, 2**18):
        plan = linear().mppi(samples, covariance, temperature, 4, base=0).solve(START)
        errors.append(abs(plan.u - optimum).max())
    assert errors[1] < 0.01 * np.abs(optimum).max() and errors[1] < errors[0] / 5
    free_energy = START @ V @ START / 2 + temperature / 2 * log_volume
    assert_allclose(plan.free_energy, free_energy, rtol=1e-3)


def three_samples(precision, **options):
    """A solver whose first three samples cost its three `heights`, and those samples."""
    drawn = np.sort(normals(3, 1, 1).ravel())
    solver = staircase(precision).mppi(samples=3, sigma=1, iterations=1, **options)
    solver.parameters["edges"] = (drawn[1:] + drawn[:-1]) / 2
    return solver, drawn


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("third, root", [(1e9, 0), (np.inf, 0), (0, -1), (-np.inf, 0)])
def test_large_costs_keep_their_weights_and_one_that_is_not_finite_has_none(precision, third, root):
    solver, drawn = three_samples(precision, temperature=1)
    solver.parameters.update(heights=[1000, 1001, third], root=root)
    plan, weights = solver.solve(), np.array([0.7310586, 0.2689414, 0])
    assert_allclose(plan.u, weights @ drawn, atol=1e-6)
    assert_allclose(plan.effective_samples, 1 / (weights @ weights), rtol=1e-6)
    assert_allclose(plan.free_energy, 1000 - np.log((1 + np.exp(-1)) / 3), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"sigma": 1, "temperature": 1}])
def test_with_no_finite_sample_it_fails_and_keeps_the_last_plan(options):
    solver = staircase().mppi(**options)
    last = solver.solve().u
    solver.parameters["heights"] = [np.inf] * 3
    with pytest.raises(SolveError, match="no sample has a finite cost") as failure:
        solver.control([0])
    assert_array_equal(failure.value.control, last[0])
    assert_array_equal(solver.solution.u, last)
    assert solver.solution.effective_samples == 0
    assert_array_equal(solver.solve(u_guess=0.25, check=False).u, [[0.25]])

    solver.parameters["heights"] = [2, 1, 0]
    assert solver.control([0], iterations=50) >= 1


def test_a_mean_that_falls_between_good_samples_gives_way_to_the_best():
    solver, drawn = three_samples("float64", temperature=1)
    solver.parameters["heights"] = [0.01, 1e6, 0]
    solver.parameters["edges"] = drawn[0] + 1e-3, drawn[2] - 1e-3
    plan = solver.solve()
    assert plan.cost == 0
    assert_allclose(plan.u, drawn[2])


def test_the_adapted_temperature_follows_the_costs_scale():
    solver = linear().mppi(sigma=1e-3, iterations=1)
    near, far = solver.solve(1e3 * START), solver.solve(1e6 * START)
    assert_allclose(far.temperature, 1e3 * near.temperature, rtol=1e-3)
    assert_allclose(far.u, near.u, atol=1e-6)
    assert 2 < near.effective_samples < 200


def test_outliers_leave_the_adapted_temperature_alone():
    def plan(weight):
        solver = rough().mppi(sigma=0.3, iterations=1, constraint_weight=weight)
        solver.parameters["wall"] = 0.5  # which about half of the samples hit
        return solver.solve()

    mild, wild = plan(1e6), plan(1e25)
    assert mild.temperature == wild.temperature and mild.effective_samples > 2
    assert_array_equal(mild.u, wild.u)
