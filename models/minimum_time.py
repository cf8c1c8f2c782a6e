"""Bring a unit mass from rest at 1 to rest at 0 as soon as a unit force can, which takes 2.

dt divides the duration by the horizon, so change the horizon here and not in a solver's options.
"""

import sympy as sp

from codegen import Model, Parameter

position, velocity, force, duration = sp.symbols("position velocity force duration")
horizon = 40

model = Model(
    states=[position, velocity],
    controls=[force],
    parameters=[Parameter(duration, 3, free=True, bounds=(0.1, 10))],
    ode=[velocity, force],
    dt=duration / horizon,
    horizon=horizon,
    terminal_cost=duration,
    terminal_constraints=[sp.Eq(position, 0), sp.Eq(velocity, 0)],
    u_min=-1,
    u_max=1,
    x0=[1, 0],
)
