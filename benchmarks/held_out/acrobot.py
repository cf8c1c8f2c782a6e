"""Swing up a double pendulum that has a motor at its elbow alone. Both angles are 0 upright."""

import casadi as ca
import numpy as np

from codegen import Model

angles, rates, torque = ca.SX.sym("angle", 2), ca.SX.sym("rate", 2), ca.SX.sym("torque")
gravity, friction = 9.81, 0.1

# Two uniform rods of 1 kg and 1 m.
coupling, swing = ca.cos(angles[1]) / 2, ca.sin(angles[1]) / 2
inertia = ca.blockcat([[5 / 3 + 2 * coupling, 1 / 3 + coupling], [1 / 3 + coupling, 1 / 3]])
outer_weight = gravity / 2 * ca.sin(angles[0] + angles[1])
forces = ca.vertcat(
    swing * rates[1] * (2 * rates[0] + rates[1]) + 1.5 * gravity * ca.sin(angles[0]) + outer_weight,
    -swing * rates[0] ** 2 + outer_weight + torque,
)

model = Model(
    states=[angles, rates],
    controls=torque,
    ode=[rates, ca.solve(inertia, forces - friction * rates)],
    dt=0.03,
    horizon=100,
    stage_cost=0.1 * ca.sumsqr(angles) + 0.01 * ca.sumsqr(rates) + 0.01 * torque**2,
    terminal_cost=100 * ca.sumsqr(angles) + 10 * ca.sumsqr(rates),
    u_min=-10,
    u_max=10,
    x0=[np.pi, 0, 0, 0],
)
