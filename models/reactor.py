"""Bring a cooled stirred-tank reactor from its cold steady state to the unstable one at 350 K.

The feed turns into the product by way of a radical that lives for a millionth of the time that the
feed stays in the tank. That makes the model stiff. Units are minutes, mol/l and kelvin.
"""

import sympy as sp

from codegen import Model, Parameter

feed, radical, temperature, jacket = sp.symbols("feed radical temperature jacket")
coolant, inlet, setpoint = sp.symbols("coolant inlet setpoint")

dilution, heat_of_reaction, wall, jacket_flow = 1.0, 209.0, 2.09, 20.0
initiation = 7.2e10 * sp.exp(-8750 / temperature) * feed
propagation = 1e6 * radical

miss = (temperature - setpoint) ** 2 / 100 + 10 * (feed - 0.5) ** 2

model = Model(
    states=[feed, radical, temperature, jacket],
    controls=[coolant],
    parameters=[Parameter(inlet, 350), Parameter(setpoint, 350)],
    ode=[
        dilution * (1 - feed) - initiation,
        initiation - propagation - dilution * radical,
        dilution * (inlet - temperature)
        + heat_of_reaction * propagation
        + wall * (jacket - temperature),
        jacket_flow * (coolant - jacket),
    ],
    integrator="radau",
    dt=0.05,
    horizon=60,
    running_cost=miss + (coolant - 300) ** 2 / 1000,
    terminal_cost=miss,
    u_min=280,
    u_max=330,
    x0=[0.877, 0, 324.5, 300],
    u_guess=300,
)
