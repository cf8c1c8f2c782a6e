"""Fly a quadrotor to a hover at the origin. Its attitude is a quaternion."""

import sympy as sp

from codegen import Model

position = sp.Matrix(sp.symbols("x y z"))
qw, q = sp.Symbol("qw"), sp.Matrix(sp.symbols("qx qy qz"))
velocity = sp.Matrix(sp.symbols("vx vy vz"))
rates = sp.Matrix(sp.symbols("roll_rate pitch_rate yaw_rate"))
thrust = sp.Matrix(sp.symbols("thrust1:5"))

mass, arm, drag, gravity = 1.0, 0.17, 0.016, 9.81
inertia = sp.diag(0.007, 0.007, 0.012)
hover = mass * gravity / 4

up = sp.Matrix(
    [2 * (q[0] * q[2] + qw * q[1]), 2 * (q[1] * q[2] - qw * q[0]), 1 - 2 * (q[0] ** 2 + q[1] ** 2)]
)
torque = sp.Matrix([[0, arm, 0, -arm], [-arm, 0, arm, 0], [drag, -drag, drag, -drag]]) * thrust

miss = (
    10 * position.dot(position)
    + 5 * ((qw - 1) ** 2 + q.dot(q))
    + velocity.dot(velocity)
    + 0.1 * rates.dot(rates)
) / 2

model = Model(
    states=[position, qw, q, velocity, rates],
    controls=thrust,
    ode=[
        velocity,
        -q.dot(rates) / 2,
        (qw * rates + q.cross(rates)) / 2,
        up * sum(thrust) / mass - sp.Matrix([0, 0, gravity]),
        inertia.inv() * (torque - rates.cross(inertia * rates)),
    ],
    dt=0.04,
    horizon=50,
    stage_cost=miss + sum((rotor - hover) ** 2 for rotor in thrust) / 4,
    terminal_cost=10 * miss,
    u_min=0,
    u_max=5,
    x0=[2, -1.5, -1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    u_guess=hover,
)
