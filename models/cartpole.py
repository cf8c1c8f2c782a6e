"""Swing up a pole on a cart with a limited force. The angle is 0 upright."""

import sympy as sp

from codegen import Model

position, angle, velocity, rate, force = sp.symbols("position angle velocity rate force")
cart_mass, pole_mass, length, gravity = 1.0, 0.1, 0.8, 9.81

sin, cos = sp.sin(angle), sp.cos(angle)
push = force - pole_mass * length * sin * rate**2
inertia = cart_mass + pole_mass * sin**2
acceleration = (push + pole_mass * gravity * cos * sin) / inertia
angular_acceleration = (push * cos + (cart_mass + pole_mass) * gravity * sin) / inertia / length

model = Model(
    states=[position, angle, velocity, rate],
    controls=[force],
    ode=[velocity, rate, acceleration, angular_acceleration],
    dt=0.04,
    horizon=50,
    stage_cost=position**2 + angle**2 + 0.05 * (velocity**2 + rate**2) + 0.01 * force**2,
    terminal_cost=100 * (position**2 + angle**2) + 10 * (velocity**2 + rate**2),
    u_min=-25,
    u_max=25,
    x0=[0, sp.pi, 0, 0],
)
