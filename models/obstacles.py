"""Steer a kinematic bicycle past two discs, under a speed limit."""

import sympy as sp

from codegen import Model

x, y, heading, speed, acceleration, steering = sp.symbols("x y heading speed acceleration steering")
wheelbase, goal = 0.5, 6
discs = [(2, 0.2, 0.6), (4.2, -0.6, 0.6)]  # centre and radius

model = Model(
    states=[x, y, heading, speed],
    controls=[acceleration, steering],
    ode=[
        speed * sp.cos(heading),
        speed * sp.sin(heading),
        speed * sp.tan(steering) / wheelbase,
        acceleration,
    ],
    dt=0.1,
    horizon=60,
    stage_cost=0.1 * ((x - goal) ** 2 + y**2)
    + 0.05 * speed**2
    + (acceleration**2 + steering**2) / 4,
    terminal_cost=50 * ((x - goal) ** 2 + y**2 + heading**2 + speed**2),
    u_min=[-2, -0.6],
    u_max=[2, 0.6],
    x_max=[sp.oo, sp.oo, sp.oo, 1.6],
    constraints=[(x - cx) ** 2 + (y - cy) ** 2 >= radius**2 for cx, cy, radius in discs],
)
