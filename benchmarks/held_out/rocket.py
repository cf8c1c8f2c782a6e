"""Land a planar rocket on a gimballed engine that cannot be turned off."""

import casadi as ca

from codegen import Model

position, velocity = ca.SX.sym("position", 2), ca.SX.sym("velocity", 2)
tilt, spin, mass, thrust, gimbal = map(ca.SX.sym, ["tilt", "spin", "mass", "thrust", "gimbal"])
gravity, exhaust_speed, lever, gyration = 9.81, 300, 1.5, 1.2

push = thrust / mass * ca.vertcat(-ca.sin(tilt + gimbal), ca.cos(tilt + gimbal))
miss = ca.sumsqr(position) + ca.sumsqr(velocity) + 10 * (tilt**2 + spin**2)

model = Model(
    states=[position, velocity, tilt, spin, mass],
    controls=[thrust, gimbal],
    ode=[
        velocity,
        push - ca.DM([0, gravity]),
        spin,
        -lever * thrust * ca.sin(gimbal) / (mass * gyration**2),
        -thrust / exhaust_speed,
    ],
    dt=0.1,
    horizon=70,
    stage_cost=0.002 * miss + 0.01 * (thrust - gravity * mass) ** 2 + 5 * gimbal**2,
    terminal_cost=10 * miss,
    u_min=[4, -0.2],
    u_max=[15, 0.2],
    x0=[15, 50, -2, -14, 0.2, 0, 1],
    u_guess=[gravity, 0],
)
