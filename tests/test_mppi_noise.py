"""MPPI's random numbers: the generator, their distribution, and their independence of the CPU."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from codegen.native import cpu
from tests.sampling import draws, normals, rough

SEED = 0x0123456789ABCDEF


def threefry(counter, key):
    """Threefry-2x32-13, on Python's integers."""
    keys = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    a, b = ((word + k) % 2**32 for word, k in zip(counter, key, strict=True))
    for done, turn in enumerate([13, 15, 26, 6, 17, 29, 16, 24, 13, 15, 26, 6, 17], start=1):
        a = (a + b) % 2**32
        b = (b << turn | b >> 32 - turn) % 2**32 ^ a
        if done % 4 == 0:
            n = done // 4
            a, b = (a + keys[n % 3]) % 2**32, (b + keys[(n + 1) % 3] + n) % 2**32
    return a, b


def test_the_reference_generator_has_the_published_answers():
    assert threefry((0, 0), (0, 0)) == (0x9D1C5EC6, 0x8BD50731)
    assert threefry((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344)) == (0xBA3E4725, 0xF27D669E)


@pytest.mark.parametrize("is_single", [False, True])
@pytest.mark.parametrize("width", cpu.instruction_sets())
def test_every_width_draws_the_same_integers(width, is_single, monkeypatch):
    monkeypatch.setenv("CODEGEN_ISA", width)
    words, drawn = draws(150, 3, SEED, update=2**32 + 5, is_single=is_single)
    key = threefry((5, 1), (SEED % 2**32, SEED >> 32))
    assert_array_equal(words, [[threefry((i, j), key) for j in range(3)] for i in range(150)])

    radius = np.sqrt(-2 * np.log(((words >> 12) + 0.5) / 2**20))
    pairs = radius * np.exp(2j * np.pi * ((words % 4096 + 0.5) / 4096 - 0.5))
    assert_allclose(drawn[..., ::2] + 1j * drawn[..., 1::2], pairs, rtol=1e-4)


def test_the_normals_have_the_right_moments_and_tails():
    drawn = normals(20_000, 25, 2).ravel()
    for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96), (6, 15, 10170)]:
        assert abs(np.mean(drawn**power) - moment) < 4 * np.sqrt(variance / drawn.size)
    assert scipy.stats.kstest(drawn, "norm").pvalue > 1e-3
    for level in (3, 4):
        expected = 2 * scipy.stats.norm.sf(level) * drawn.size
        assert abs(np.sum(abs(drawn) > level) - expected) < 4 * np.sqrt(expected)


@pytest.mark.parametrize("power", [1, 2])
def test_stages_controls_samples_updates_and_seeds_are_uncorrelated(power):
    count = 20_000
    own = normals(count + 16, 8, 2)
    others = [own[1:], own[16:], normals(count, 8, 2, update=1), normals(count, 8, 2, seed=1)]
    columns = np.hstack([part[:count].reshape(count, -1) for part in [own, *others]])
    correlations = np.corrcoef(columns.T**power) - np.eye(columns.shape[1])
    assert abs(correlations).max() < 4.8 / np.sqrt(count)


def test_the_noise_on_the_controls_has_the_covariance_and_the_correlation_asked_for():
    """With one sample, an update moves the mean by that sample's noise."""
    covariance, rho, count = 1e-4 * np.array([[1, -1.2], [-1.2, 4]]), 0.8, 4000
    solver = rough().mppi(1, covariance / count, iterations=1, correlation=rho, shift=False)
    plans = [solver.solve().u]
    for _ in range(count):
        solver.control([0, 0], t=0)
        plans.append(solver.solution.u)
    noise = np.diff(plans, axis=0).reshape(count, -1) * np.sqrt(count)

    expected = np.kron(rho ** abs(np.subtract.outer(range(7), range(7))), covariance)
    units = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(np.cov(noise.T) / units, expected / units, atol=5 / np.sqrt(count))
