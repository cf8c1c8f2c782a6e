"""Bryson and Denham's problem: reverse a unit mass in one second without passing a wall."""

import sympy as sp

from codegen import Model

position, velocity, force = sp.symbols("position velocity force")

model = Model(
    states=[position, velocity],
    controls=[force],
    ode=[velocity, force],
    dt=0.01,
    horizon=100,
    running_cost=force**2 / 2,
    constraints=[position <= sp.Rational(1, 9)],
    terminal_constraints=[sp.Eq(position, 0), sp.Eq(velocity, -1)],
    x0=[0, 1],
)
