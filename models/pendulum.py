"""Swing a pendulum up with too little torque to lift it directly. The angle is 0 upright."""

import math

import sympy as sp

from codegen import Model, Parameter

angle, rate, torque, damping = sp.symbols("angle rate torque damping")

model = Model(
    states=[angle, rate],
    controls=[torque],
    parameters=[Parameter(damping, 0.1)],
    ode=[rate, 9.81 * sp.sin(angle) - damping * rate + torque],
    dt=0.05,
    horizon=60,
    stage_cost=(angle**2 + 0.1 * rate**2 + 0.1 * torque**2) / 2,
    terminal_cost=50 * angle**2 + 5 * rate**2,
    u_min=-5,
    u_max=5,
    x0=[sp.pi, 0],
    options={
        "dp": {
            "grid": [(-math.pi, math.pi, 201), (-10, 10, 201)],
            "actions": [21],
            "discount": 0.99,
            "periodic": [0],
        }
    },
)
