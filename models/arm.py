"""Swing a planar arm of seven links, derived by Kane's method, from hanging down to a pose."""

import sympy as sp
from sympy.physics import mechanics as me

from codegen import Model

links, length, gravity, friction = 7, 0.25, 9.81, 0.1
masses = [2.0, 1.8, 1.6, 1.4, 1.2, 1.0, 0.8]

angles = me.dynamicsymbols(f"angle1:{links + 1}")  # of each link against the one before
rates = me.dynamicsymbols(f"rate1:{links + 1}")
torques = me.dynamicsymbols(f"torque1:{links + 1}")

ground, joint = me.ReferenceFrame("ground"), me.Point("shoulder")
joint.set_vel(ground, 0)
parent, bodies, loads = ground, [], []
for i, mass in enumerate(masses):
    frame = me.ReferenceFrame(f"link{i}")
    frame.orient_axis(parent, parent.z, angles[i])
    frame.set_ang_vel(parent, rates[i] * ground.z)
    centre = joint.locatenew(f"centre{i}", -length / 2 * frame.y)
    tip = joint.locatenew(f"tip{i}", -length * frame.y)
    centre.v2pt_theory(joint, ground, frame)
    tip.v2pt_theory(joint, ground, frame)
    inertia = me.inertia(frame, 0, 0, mass * length**2 / 12)
    bodies.append(me.RigidBody(f"body{i}", centre, frame, mass, (inertia, centre)))
    drive = (torques[i] - friction * rates[i]) * ground.z
    loads += [(centre, -mass * gravity * ground.y), (frame, drive), (parent, -drive)]
    parent, joint = frame, tip

kinematics = [angle.diff() - rate for angle, rate in zip(angles, rates, strict=True)]
kane = me.KanesMethod(ground, q_ind=angles, u_ind=rates, kd_eqs=kinematics)
kane.kanes_equations(bodies, loads)

error = sp.Matrix(angles) - sp.Matrix([0.8, 0.4, 0.4, 0.3, 0.3, 0.2, 0.2])
miss = (10 * error.dot(error) + 0.1 * sum(rate**2 for rate in rates)) / 2

model = Model(
    states=[angles, rates],
    controls=torques,
    mass_matrix=kane.mass_matrix_full,
    ode=kane.forcing_full,
    dt=0.01,
    horizon=100,
    stage_cost=miss + 0.001 * sum(torque**2 for torque in torques) / 2,
    terminal_cost=100 * miss,
    u_min=-80,
    u_max=80,
)
