"""Settle a chain of masses on springs, hung from a wall, by moving its far end. In CasADi."""

from itertools import pairwise

import casadi as ca
import numpy as np

from codegen import Model


def chain(masses: int) -> Model:
    """A chain with 6 * masses + 3 states."""
    mass, stiffness, rest_length, gravity = 0.033, 1.0, 0.033, ca.DM([0, 0, -9.81])
    points = [ca.SX.sym(f"point{i + 1}", 3) for i in range(masses)] + [ca.SX.sym("end", 3)]
    velocities = [ca.SX.sym(f"velocity{i + 1}", 3) for i in range(masses)]
    end_velocity = ca.SX.sym("end_velocity", 3)

    links = [far - near for near, far in pairwise([ca.DM.zeros(3), *points])]
    pulls = [stiffness * (1 - rest_length / ca.norm_2(link)) * link for link in links]
    accelerations = [(outer - inner) / mass + gravity for inner, outer in pairwise(pulls)]

    goal = np.array([0.2 * (masses + 1), 0, 0])
    unrest = (25 * ca.sumsqr(points[-1] - goal) + ca.sumsqr(ca.vertcat(*velocities))) / 2
    taut = np.linspace(0, goal + np.array([0, 0.3, 0.2]), masses + 2)[1:]

    return Model(
        states=[*points, *velocities],
        controls=end_velocity,
        ode=[*velocities, end_velocity, *accelerations],
        dt=0.05,
        horizon=40,
        stage_cost=unrest + 0.1 * ca.sumsqr(end_velocity) / 2,
        terminal_cost=5 * unrest,
        u_min=-1,
        u_max=1,
        x0=np.concatenate([taut.ravel(), np.zeros(3 * masses)]),
    )


model = chain(masses=3)
