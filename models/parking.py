"""Park a car, with the figures of Tassa, Mansard and Todorov (2014). It has several optima."""

import sympy as sp

from codegen import Model

x, y, heading, speed, steering, acceleration = sp.symbols("x y heading speed steering acceleration")
dt, wheelbase = 0.03, 2.0

# How far the front and the back wheels roll in one step.
front = dt * speed
sideways = front * sp.sin(steering)
back = wheelbase + front * sp.cos(steering) - sp.sqrt(wheelbase**2 - sideways**2)


def smooth_abs(value: sp.Expr, width: float) -> sp.Expr:
    return sp.sqrt(value**2 + width**2) - width


nearby = 1e-3 * (smooth_abs(x, 0.1) + smooth_abs(y, 0.1))
parked = (
    0.1 * (smooth_abs(x, 0.01) + smooth_abs(y, 0.01))
    + smooth_abs(heading, 0.01)
    + 0.3 * smooth_abs(speed, 1)
)

model = Model(
    states=[x, y, heading, speed],
    controls=[steering, acceleration],
    next_state=[
        x + back * sp.cos(heading),
        y + back * sp.sin(heading),
        heading + sp.asin(sideways / wheelbase),
        speed + dt * acceleration,
    ],
    dt=dt,
    horizon=500,
    stage_cost=nearby + 1e-2 * steering**2 + 1e-4 * acceleration**2,
    terminal_cost=nearby + parked,
    u_min=[-0.5, -2],
    u_max=[0.5, 2],
    x0=[1, 1, 1.5 * sp.pi, 0],
    u_guess=[0.01, -0.1],
)
