"""Drive a kinematic unicycle to the origin."""

import sympy as sp

from codegen import Model

x, y, heading, speed, turn_rate = sp.symbols("x y heading speed turn_rate")
dt = 0.1

miss = 100 * (x**2 + y**2 + heading**2) / 2

model = Model(
    states=[x, y, heading],
    controls=[speed, turn_rate],
    next_state=[
        x + dt * speed * sp.cos(heading),
        y + dt * speed * sp.sin(heading),
        heading + dt * turn_rate,
    ],
    dt=dt,
    horizon=20,
    stage_cost=miss + (speed**2 + turn_rate**2) / 2,
    terminal_cost=miss,
    x0=[-1, -1, 1],
)
