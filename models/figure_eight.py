"""Fly a quadrotor along a figure of eight, which it is given as a waypoint for each stage.

A waypoint is (time, x, y, z). In a loop, set `solver.parameters["waypoint"]` before each `control`
to the coming ones, of this or any other route. Waypoints that nobody renews move on along the
figure, so `codegen simulate` flies laps as well.
"""

import sympy as sp

from codegen import Model, Parameter

position = sp.Matrix(sp.symbols("x y z"))
roll, pitch, yaw = sp.symbols("roll pitch yaw")
velocity = sp.Matrix(sp.symbols("vx vy vz"))
thrust, rates = sp.Symbol("thrust"), sp.Matrix(sp.symbols("roll_rate pitch_rate yaw_rate"))
t, due = sp.symbols("t waypoint_time")
waypoint = sp.Matrix(sp.symbols("waypoint_x waypoint_y waypoint_z"))

mass, gravity, lap, dt, horizon = 1.0, 9.81, 5.0, 0.05, 50


def figure(time):
    angle = 2 * sp.pi * time / lap
    return sp.Matrix([1.5 * sp.sin(angle), 0.75 * sp.sin(2 * angle), 0])


# An inner loop follows the commanded rates of the three angles.
up = sp.rot_axis3(-yaw) * sp.rot_axis2(-pitch) * sp.rot_axis1(-roll) * sp.Matrix([0, 0, 1])
error = position - (waypoint + figure(t) - figure(due))
miss = 50 * error.dot(error) + yaw**2

model = Model(
    states=[position, roll, pitch, yaw, velocity],
    controls=[thrust, rates],
    time=t,
    parameters=Parameter(
        [due, waypoint],
        [[k * dt, *figure(k * dt)] for k in range(horizon + 1)],
        per_stage=True,
    ),
    ode=[velocity, rates, up * thrust / mass - sp.Matrix([0, 0, gravity])],
    dt=dt,
    horizon=horizon,
    stage_cost=miss + 0.02 * (thrust - mass * gravity) ** 2 + 0.05 * rates.dot(rates),
    terminal_cost=miss,
    u_min=[0, -6, -6, -2],
    u_max=[20, 6, 6, 2],
    u_guess=[mass * gravity, 0, 0, 0],
    options={"mppi": {"sigma": [1, 0.5, 0.5, 0.1]}},
)
