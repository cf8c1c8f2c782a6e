"""Change lane and speed up in a dynamic bicycle model, whose tyres saturate."""

import casadi as ca

from codegen import Model

names = ["offset", "heading", "forward", "sideways", "yaw_rate", "steering"]
offset, heading, forward, sideways, yaw_rate, steering = states = [*map(ca.SX.sym, names)]
steering_rate, acceleration = ca.SX.sym("steering_rate"), ca.SX.sym("acceleration")
mass, inertia, to_front, to_rear, gravity = 1400, 2200, 1.2, 1.5, 9.81


def tyre_force(slip: ca.SX, load: float) -> ca.SX:
    return 0.9 * load * ca.sin(1.4 * ca.atan(9 * slip))


load_per_metre = mass * gravity / (to_front + to_rear)
front_slip = steering - ca.atan2(sideways + to_front * yaw_rate, forward)
rear_slip = -ca.atan2(sideways - to_rear * yaw_rate, forward)
front = tyre_force(front_slip, load_per_metre * to_rear)
rear = tyre_force(rear_slip, load_per_metre * to_front)
miss = (offset - 3.5) ** 2 + 5 * heading**2 + 0.1 * ((forward - 22) ** 2 + sideways**2)

model = Model(
    states=states,
    controls=[steering_rate, acceleration],
    ode=[
        forward * ca.sin(heading) + sideways * ca.cos(heading),
        yaw_rate,
        acceleration - front * ca.sin(steering) / mass + sideways * yaw_rate,
        (front * ca.cos(steering) + rear) / mass - forward * yaw_rate,
        (to_front * front * ca.cos(steering) - to_rear * rear) / inertia,
        steering_rate,
    ],
    dt=0.04,
    horizon=80,
    stage_cost=miss + 10 * steering**2 + 5 * steering_rate**2 + 0.1 * acceleration**2,
    terminal_cost=10 * (miss + yaw_rate**2),
    u_min=[-0.5, -6],
    u_max=[0.5, 2.5],
    x0=[0, 0, 18, 0, 0, 0],
)
