"""The cartpole and the quadrotor as array code, and an MPPI update on them in JAX and in torch.

A model function takes the array module and a sequence of components, so one text serves a single
JAX sample and a torch batch.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from codegen.library import Library

DT = 0.04


@dataclass(frozen=True)
class Plant:
    ode: Callable[[Any, Any, Any], list[Any]]
    target: list[float]
    weights: list[float]  # of the squared errors of the states
    terminal_weights: list[float]
    u_target: float
    u_weight: float
    bounds: tuple[float, float]
    sigma: float
    temperature: float


def _cartpole(xp: Any, x: Any, u: Any) -> list[Any]:
    _, angle, velocity, rate = x
    sin, cos = xp.sin(angle), xp.cos(angle)
    push, inertia = u[0] - 0.08 * sin * rate**2, 1 + 0.1 * sin**2
    acceleration = (push + 0.981 * cos * sin) / inertia
    return [velocity, rate, acceleration, (push * cos + 10.791 * sin) / inertia / 0.8]


def _quadrotor(xp: Any, x: Any, u: Any) -> list[Any]:
    _, _, _, qw, qx, qy, qz, vx, vy, vz, p, q, r = x
    thrust = u[0] + u[1] + u[2] + u[3]
    return [
        *(vx, vy, vz),
        -0.5 * (qx * p + qy * q + qz * r),
        0.5 * (qw * p + qy * r - qz * q),
        0.5 * (qw * q + qz * p - qx * r),
        0.5 * (qw * r + qx * q - qy * p),
        2 * (qx * qz + qw * qy) * thrust,
        2 * (qy * qz - qw * qx) * thrust,
        (1 - 2 * (qx**2 + qy**2)) * thrust - 9.81,
        0.17 / 0.007 * (u[1] - u[3]) - 5 / 7 * q * r,
        0.17 / 0.007 * (u[2] - u[0]) + 5 / 7 * p * r,
        0.016 / 0.012 * (u[0] - u[1] + u[2] - u[3]),
    ]


_HOVER_WEIGHTS = [5.0] * 3 + [2.5] * 4 + [0.5] * 3 + [0.05] * 3
PLANTS = {
    "cartpole": Plant(
        _cartpole, [0] * 4, [1, 1, 0.05, 0.05], [100, 100, 10, 10], 0, 0.01, (-25, 25), 3, 20
    ),
    "quadrotor": Plant(
        _quadrotor,
        [0, 0, 0, 1, *[0] * 9],
        _HOVER_WEIGHTS,
        [10 * weight for weight in _HOVER_WEIGHTS],
        u_target=9.81 / 4,
        u_weight=0.25,
        bounds=(0, 5),
        sigma=0.05,
        temperature=50,
    ),
}


class _Model:
    """A plant in one array module. The last axis of x and u holds their components."""

    def __init__(self, plant: Plant, xp: Any, library: Library) -> None:
        self.plant, self.xp = plant, xp
        self.array = partial(xp.asarray, dtype=xp.float32)
        self.target, self.weights = self.array(plant.target), self.array(plant.weights)
        self.terminal_weights = self.array(plant.terminal_weights)
        self.x0 = self.array(library.x0)
        self.guess = self.array(np.full((library.horizon, library.nu), plant.u_target))
        self._check(library)

    def step(self, x: Any, u: Any) -> Any:
        def slope(at: Any) -> Any:
            return self.xp.stack(self.plant.ode(self.xp, _components(at), _components(u)), -1)

        k1 = slope(x)
        k2 = slope(x + DT / 2 * k1)
        k3 = slope(x + DT / 2 * k2)
        return x + DT / 6 * (k1 + 2 * (k2 + k3) + slope(x + DT * k3))

    def stage_cost(self, x: Any, u: Any) -> Any:
        effort = self.plant.u_weight * ((u - self.plant.u_target) ** 2).sum(-1)
        return (self.weights * (x - self.target) ** 2).sum(-1) + effort

    def terminal_cost(self, x: Any) -> Any:
        return (self.terminal_weights * (x - self.target) ** 2).sum(-1)

    def _check(self, library: Library) -> None:
        random = np.random.default_rng(0)
        x, u = random.normal(size=library.nx), random.normal(size=library.nu)
        ours, theirs = library.values(x, u), (self.array(x), self.array(u))
        np.testing.assert_allclose(self.step(*theirs), ours.f, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(self.stage_cost(*theirs), ours.l, rtol=1e-4)
        np.testing.assert_allclose(self.terminal_cost(theirs[0]), ours.terminal_cost, rtol=1e-4)


class _SplitModel(_Model):
    """The state is a list of its components, which XLA then keeps in an array each."""

    def step(self, x: Any, u: Any) -> Any:
        def ahead(time: float, slope: list[Any]) -> list[Any]:
            return [value + time * rate for value, rate in zip(x, slope, strict=True)]

        slopes = [self.plant.ode(self.xp, x, u)]
        for time in (DT / 2, DT / 2, DT):
            slopes.append(self.plant.ode(self.xp, ahead(time, slopes[-1]), u))
        return ahead(DT / 6, [a + 2 * (b + c) + d for a, b, c, d in zip(*slopes, strict=True)])

    def stage_cost(self, x: Any, u: Any) -> Any:
        effort = self.plant.u_weight * sum((value - self.plant.u_target) ** 2 for value in u)
        return self._miss(x, self.plant.weights) + effort

    def terminal_cost(self, x: Any) -> Any:
        return self._miss(x, self.plant.terminal_weights)

    def _miss(self, x: Any, weights: list[float]) -> Any:
        terms = zip(weights, x, self.plant.target, strict=True)
        return sum(weight * (value - target) ** 2 for weight, value, target in terms)


def _components(array: Any) -> list[Any]:
    return [array[..., i] for i in range(array.shape[-1])]


def jax_updates(plant: Plant, library: Library, samples: int) -> list[Callable[[], object]]:
    """One for each layout of the data, since which is the fastest depends on the model."""
    jnp = importlib.import_module("jax.numpy")
    models = [kind(plant, jnp, library) for kind in (_Model, _SplitModel)]
    return [_jax_update(model, samples, axis) for model in models for axis in (0, 2)]


def _jax_update(model: _Model, samples: int, axis: int) -> Callable[[], object]:
    """The whole update under one jit: scan over the stages, vmap over the samples on `axis`."""
    jax, jnp, plant = importlib.import_module("jax"), model.xp, model.plant

    def cost(x0: Any, controls: Any) -> Any:
        def stage(carry: Any, u: Any) -> Any:
            x, total = carry
            return (model.step(x, u), total + model.stage_cost(x, u)), None

        (x, total), _ = jax.lax.scan(stage, (x0, jnp.float32(0)), controls)
        return total + model.terminal_cost(x)

    def update(key: Any, x0: Any, mean: Any) -> Any:
        key, used = jax.random.split(key)
        shape = (*mean.shape[:axis], samples, *mean.shape[axis:])
        noise = plant.sigma * jax.random.normal(used, shape, jnp.float32)
        controls = jnp.clip(jnp.expand_dims(mean, axis) + noise, *plant.bounds)
        start = list(x0) if isinstance(model, _SplitModel) else x0
        costs = jax.vmap(cost, in_axes=(None, axis))(start, controls)
        return key, jnp.tensordot(jax.nn.softmax(-costs / plant.temperature), controls, (0, axis))

    jitted, key, mean = jax.jit(update), jax.random.key(0), model.guess

    def call() -> None:
        nonlocal key, mean
        key, mean = jax.block_until_ready(jitted(key, model.x0, mean))

    call()
    return call


def torch_update(plant: Plant, library: Library, samples: int) -> Callable[[], object]:
    torch, package = importlib.import_module("torch"), importlib.import_module("pytorch_mppi")
    torch.set_num_threads(1)
    model = _Model(plant, torch, library)
    low, high = (model.array([bound] * library.nu) for bound in plant.bounds)
    controller = package.MPPI(
        model.step,
        model.stage_cost,
        library.nx,
        plant.sigma**2 * torch.eye(library.nu),
        num_samples=samples,
        horizon=library.horizon,
        lambda_=plant.temperature,
        terminal_state_cost=lambda states, _: model.terminal_cost(states[..., -1, :]),
        u_min=low,
        u_max=high,
        U_init=model.guess,
    )

    def call() -> None:
        with torch.inference_mode():
            controller.command(model.x0, shift_nominal_trajectory=False)

    return call
