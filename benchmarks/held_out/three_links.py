"""Lift a planar arm of three point masses to a pose. Each angle is from straight down."""

import casadi as ca
import numpy as np

from codegen import Model

angles, rates, torques = (ca.SX.sym(name, 3) for name in ("angle", "rate", "torque"))
length, gravity, friction = 0.5, 9.81, 0.2
carried = np.array([2.3, 1.3, 0.5])  # the mass at the end of each link and beyond

shared = length**2 * np.minimum.outer(carried, carried)
between = ca.repmat(angles, 1, 3) - ca.repmat(angles.T, 3, 1)
joints = ca.sparsify(ca.DM(np.eye(3) - np.eye(3, k=-1)))
forces = (
    joints.T @ (torques - friction * joints @ rates)
    - (ca.sin(between) * shared) @ rates**2
    - gravity * length * ca.sin(angles) * carried
)
miss = ca.sumsqr(angles - ca.DM([2.0, 2.6, 1.5]))

model = Model(
    states=[angles, rates],
    controls=torques,
    ode=[rates, ca.solve(ca.cos(between) * shared, forces)],
    dt=0.025,
    horizon=60,
    stage_cost=miss + 0.05 * ca.sumsqr(rates) + 0.002 * ca.sumsqr(torques),
    terminal_cost=100 * miss + 5 * ca.sumsqr(rates),
    u_min=[-20, -10, -4],
    u_max=[20, 10, 4],
)
