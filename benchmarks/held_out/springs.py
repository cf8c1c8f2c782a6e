"""Calm six masses in a row, joined by linear springs, with three actuators that saturate."""

import numpy as np
from scipy.linalg import expm

from codegen import Model

masses, actuators, dt = 6, 3, 0.5
stiffness = np.eye(masses, k=1) + np.eye(masses, k=-1) - 2 * np.eye(masses)
pairs = np.kron(np.eye(actuators), [[1], [-1]])  # each pushes two neighbours apart

nx = 2 * masses
rate = np.zeros((nx + actuators, nx + actuators))
rate[:masses, masses:nx] = np.eye(masses)
rate[masses:nx] = np.hstack([stiffness, 0.01 * stiffness, pairs])
step = expm(dt * rate)[:nx]

model = Model.linear(
    A=step[:, :nx],
    B=step[:, nx:],
    Q=1,
    R=1,
    horizon=30,
    u_min=-0.5,
    u_max=0.5,
    x0=[2, -1, 1.5, 0, -2, 1] + [0] * masses,
)
