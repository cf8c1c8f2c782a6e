"""Drive a car to a goal behind a cul-de-sac, which the straight way leads into.

iLQR drives in and stops at its far end. MPPI finds the way round, and iLQR can then polish that:

    lib.ilqr().solve(u_guess=lib.mppi().solve().u)
"""

import math

import sympy as sp

from codegen import Model, Soft

x, y, heading, speed, steering = sp.symbols("x y heading speed steering")
wheelbase, goal = 0.5, 7

# The wall is a half ring of overlapping posts, open towards the start.
angles = [math.radians(degrees) for degrees in range(-90, 91, 30)]
posts = [(3.5 + 1.2 * math.cos(angle), 1.2 * math.sin(angle)) for angle in angles]
miss = (x - goal) ** 2 + y**2

model = Model(
    states=[x, y, heading],
    controls=[speed, steering],
    ode=[speed * sp.cos(heading), speed * sp.sin(heading), speed * sp.tan(steering) / wheelbase],
    dt=0.15,
    horizon=50,
    stage_cost=0.02 * miss + 0.05 * speed**2 + 0.2 * steering**2,
    terminal_cost=10 * miss,
    u_min=[-1, -0.6],
    u_max=[2, 0.6],
    constraints=[Soft((x - px) ** 2 + (y - py) ** 2 >= 0.5**2, 1e4) for px, py in posts],
    x0=[0, 0, 0.05],
    u_guess=[0.5, 0],
)
