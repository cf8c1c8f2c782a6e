"""Thirty-two public problems, in their sources' own units and with their naive guesses.

Each docstring names the source, and its optimum of the continuous problem where there is one. The
decorator has the best known cost of the discrete problem. A maximum is a negated minimum.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf, pi, radians
from typing import Any

import numpy as np
from casadi import SX, cos, cosh, exp, log1p, sin, sqrt, tan, tanh

from benchmarks.collection.statement import Free, Problem, T, best_known, line, squares, symbols, t

# fmt: off
# COPS 3


@best_known(-1.01283686)
def goddard_rocket() -> Problem:
    """COPS 3, with a singular arc: a height of 1.01283."""
    h, v, m = x = symbols("h v m")
    (thrust,) = u = symbols("thrust")
    drag, s = 310 * v**2 * exp(-500 * (h - 1)), np.linspace(0, 1, 101)
    return Problem(
        x, u, [v, (thrust - drag) / m - 1 / h**2, -2 * thrust], [1, 0, 1], Free(1, 0.01),
        terminal_cost=-h, u_min=0, u_max=3.5, x_min=[1, 0, 0.6], x_max=[inf, inf, 1],
        goal=[None, None, 0.6], u_guess=1.75,
        x_guess=np.column_stack([np.ones(101), s * (1 - s), 1 - 0.4 * s]),
    )


@best_known(9.141187686)
def robot_arm() -> Problem:
    """COPS 3, bang-bang in three controls: 9.141 s."""
    rho, _, phi, *rates = x = symbols("rho theta phi rho_rate theta_rate phi_rate")
    u = symbols("push turn tilt")
    inertia, s = ((5 - rho) ** 3 + rho**3) / 3, np.linspace(0, 1, 101)
    x0 = [4.5, 0, pi / 4, 0, 0, 0]
    return Problem(
        x, u, [*rates, u[0] / 5, u[1] / (inertia * sin(phi) ** 2), u[2] / inertia], x0,
        Free(1, 0.1), terminal_cost=T, u_min=-1, u_max=1, x_min=[0, -pi, 0, -inf, -inf, -inf],
        x_max=[5, pi, pi, inf, inf, inf], goal=[4.5, 2 * pi / 3, pi / 4, 0, 0, 0],
        x_guess=x0 + 2 * pi / 3 * np.column_stack([0 * s, s**2, 0 * s, 0 * s, 2 * s, 0 * s]),
    )


@best_known(0.5545770239)
def particle_steering() -> Problem:
    """COPS 3: 0.55457 s."""
    x, u = symbols("x y vx vy"), symbols("angle")
    return Problem(
        x, u, [x[2], x[3], 100 * cos(u[0]), 100 * sin(u[0])], [0] * 4, Free(1, 0.01),
        terminal_cost=T, u_min=-pi / 2, u_max=pi / 2, goal=[None, 5, 45, 0],
        x_guess=line([0] * 4, [0, 5, 45, 0]),
    )


@best_known(-0.04805561582)
def catalyst_mixing() -> Problem:
    """COPS 3, with a singular arc: -0.048056."""
    a, b = x = symbols("a b")
    (mix,) = u = symbols("mix")
    return Problem(
        x, u, [mix * (10 * b - a), mix * (a - 10 * b) - (1 - mix) * b], [1, 0], 1,
        terminal_cost=a + b - 1, u_min=0, u_max=1, x_guess=[1, 0],
    )


@best_known(5.068505564)
def hanging_chain() -> Problem:
    """COPS 3: 5.0685."""
    height, _ = x = symbols("height length")
    (slope,) = u = symbols("slope")
    arc, s = sqrt(1 + slope**2), np.linspace(0, 1, 101)
    return Problem(
        x, u, [slope, arc], [1, 0], 1, running_cost=height * arc, goal=[3, 4],
        u_guess=8 * s[:-1, None] - 2, x_guess=np.column_stack([4 * s**2 - 2 * s + 1, 4 * s]),
    )


# OptimalControlProblems.jl


@best_known(8.891359272)
def beam() -> Problem:
    """OptimalControlProblems.jl, after Bryson and Denham: 80 / 9."""
    x, u = symbols("x v"), symbols("a")
    return Problem(
        x, u, [x[1], u[0]], [0, 1], 1, running_cost=u[0] ** 2, u_min=-10, u_max=10,
        x_min=[0, -inf], x_max=[0.1, inf], goal=[0, -1], x_guess=[0, 0],
    )


@best_known(0.001140831936)
def double_oscillator() -> Problem:
    """OptimalControlProblems.jl, but from rest, where the source leaves the speeds free."""
    p, q, vp, vq = x = symbols("p q vp vq")
    (damper,) = u = symbols("damper")
    ode = [vp, vq, (3 * q - 103 * p + sin(t)) / 100, 1.5 * (p - q) - (1 - damper) * vq / 4]
    return Problem(
        x, u, ode, [0] * 4, 2 * pi, running_cost=squares([p, q, damper]) / 2, u_min=-1, u_max=1,
    )


@best_known(0.9619284889)
def planar_lander() -> Problem:
    """OptimalControlProblems.jl, after the Fatrop paper's moon lander; no published optimum."""
    _, _, tilt, *rates = x = symbols("x y tilt vx vy spin")
    left, right = u = symbols("left right")
    thrust = left + right
    return Problem(
        x, u, [*rates, -thrust * sin(tilt), thrust * cos(tilt) - 9.81, 5 * (right - left)],
        [0] * 6, Free(1, 0.1), terminal_cost=T, u_min=0, u_max=19.62,
        goal=[5, 5, None, 0, 0, None], u_guess=5,
    )


@best_known(54.93915641)
def truck_two_trailers() -> Problem:
    """OptimalControlProblems.jl, after the Fatrop paper, but from rest; no published optimum."""
    _, _, cab, first, second, v, steer = x = symbols("x y cab first second v steer")
    u = symbols("accelerate steer_rate")
    a, b, cab_rate = cab - first, first - second, v * tan(steer) / 0.4
    first_rate = (v * sin(a) - 0.1 * cos(a) * cab_rate) / 1.1
    v1 = v * cos(a) + 0.1 * sin(a) * cab_rate
    second_rate = (v1 * sin(b) - 0.2 * cos(b) * first_rate) / 0.8
    v2 = v1 * cos(b) + 0.2 * sin(b) * first_rate
    most = np.array([inf, inf, pi / 2, pi / 2, inf, 0.2, pi / 6])
    return Problem(
        x, u, [v2 * cos(second), v2 * sin(second), cab_rate, first_rate, second_rate, *u],
        [0] * 7, Free(20, 1), horizon=60, running_cost=a**2 + b**2, terminal_cost=T,
        u_min=[-1, -pi / 10], u_max=[1, pi / 10], x_min=-most, x_max=most,
        path=[(-pi / 2, a, pi / 2), (-pi / 2, b, pi / 2)],
        goal=[0, -2, pi / 2, pi / 2, pi / 2, None, None], x_guess=[0, 0, 0.1, 0, 0, -0.2, 0],
    )


@best_known(1.047830354)
def van_der_pol() -> Problem:
    """OptimalControlProblems.jl: about 1.048."""
    p, v = x = symbols("p v")
    u = symbols("force")
    return Problem(x, u, [v, (1 - p**2) * v - p + u[0]], [1, 0], 2, running_cost=squares(x + u) / 2)


# Betts's book, and the examples of PSOPT


@best_known(1450.238985)
def alp_rider() -> Problem:
    """Betts and PSOPT, stiff and with a non-convex moving constraint: 2030.86."""
    a, b, c, d = x = symbols("a b c d")
    p, q = u = symbols("p q")
    ode = [-10 * a + p + q, -2 * b + p + 2 * q, 5 * d - 3 * c + p - q, 5 * c - 3 * d + p + 3 * q]
    peaks = [(3, 3, 12), (3, 6, 10), (3, 10, 6), (8, 15, 4)]
    ground = 0.01 + sum(high * exp(-sharp * (t - at) ** 2) for high, at, sharp in peaks)
    return Problem(
        x, u, ode, [2, 1, 2, 1], 20, horizon=200, running_cost=100 * squares(x) + squares(u) / 100,
        u_min=-500, u_max=500, path=[(0, squares(x) - ground, inf)], goal=[2, 3, 1, -2],
        x_guess=line([2, 2, 2, 1], [1, 3, 1, -2], knots=201),
    )


@best_known(0.8247641415)
def brachistochrone() -> Problem:
    """PSOPT: 0.82476 s."""
    *_, v = x = symbols("x y v")
    (angle,) = u = symbols("angle")
    return Problem(
        x, u, [v * sin(angle), v * cos(angle), 9.8 * cos(angle)], [0] * 3, Free(2, 0.01, 10),
        terminal_cost=T, u_min=0, u_max=2 * pi, x_min=0, goal=[2, 2, None], u_guess=1,
        x_guess=line([0] * 3, [1] * 3),
    )


@best_known(0.005151339892)
def container_crane() -> Problem:
    """PSOPT, after Sakawa and Shindo: about 0.0052."""
    _, rope, swing, *rates = x = symbols("trolley rope swing speed hoisting swing_rate")
    drive, hoist = u = symbols("drive hoist")
    sway = -(drive + 27.0756 * swing + 2 * rates[1] * rates[2]) / rope
    x0, goal = [0, 22, 0, 0, -1, 0], [10, 14, 0, 2.5, 0, 0]
    most = np.array([inf, inf, inf, 2.5, 1, inf])
    return Problem(
        x, u, [9 * rate for rate in (*rates, drive + 17.2656 * swing, hoist, sway)], x0, 1,
        running_cost=4.5 * (swing**2 + rates[2] ** 2), u_min=[-2.83374, -0.80865],
        u_max=[2.83374, 0.71265], x_min=-most, x_max=most, goal=goal, x_guess=line(x0, goal),
    )


@best_known(268401.0273)
def fuller() -> Problem:
    """PSOPT, whose control chatters without end: about 268,400."""
    x, u = symbols("p v"), symbols("a")
    return Problem(
        x, u, [x[1], u[0]], [0, 1], 300, running_cost=x[0] ** 2, u_min=-0.01, u_max=0.01,
        horizon=150, goal=[None, 0], terminal=[(0, x[0], 0)], u_guess=-0.001,
        x_guess=line([0, 1], [0, 0], knots=151),
    )


@best_known(1.349823122)
def hypersensitive() -> Problem:
    """PSOPT, after Rao and Mease, over 50 s: 1.3308."""
    x, u = symbols("x"), symbols("u")
    return Problem(
        x, u, [u[0] - x[0] ** 3], [1.5], 50, horizon=200, substeps=2,
        running_cost=squares(x + u) / 2, goal=[1], x_guess=[1],
    )


@best_known(1.420316214)
def soft_landing() -> Problem:
    """PSOPT's moon lander, with the least fuel: about 1.42."""
    _, v, m = x = symbols("h v m")
    (thrust,) = u = symbols("thrust")
    return Problem(
        x, u, [v, thrust / m - 1, -thrust / 2.349], [1, -0.783, 1], Free(1.5, 0.01, 1000),
        running_cost=thrust, u_min=0, u_max=1.227, x_min=[-inf, -inf, 0.01], goal=[0, 0, None],
        u_guess=0.6135, x_guess=line([1, -0.783, 1], [0, 0, 0.01]),
    )


@best_known(4.571044)
def two_obstacles() -> Problem:
    """PSOPT, where the cost is the constant 4.571044, so that any feasible plan is optimal."""
    x, u = symbols("x y"), symbols("heading")
    ode = [2.138 * cos(u[0]), 2.138 * sin(u[0])]
    return Problem(
        x, u, ode, [0, 0], 1, running_cost=squares(ode), u_min=-10, u_max=10, x_min=0, x_max=2,
        path=[(0.1, squares(x, centre), inf) for centre in ([0.4, 0.5], [0.8, 1.5])],
        goal=[1.2, 1.6], x_guess=line([0, 0], [1.2, 1.6]),
    )


@best_known(0.1192555514)
def luus_singular() -> Problem:
    """PSOPT's singular problem, after Luus, with the source's limits on the control."""
    a, b, c = x = symbols("a b c")
    (w,) = u = symbols("w")
    x0 = [0, -1, -(5**0.5)]
    return Problem(
        x, u, [b, 16 * t - 8 - c * w, w], x0, 1, u_min=0, u_max=10, x_guess=x0,
        running_cost=a**2 + b**2 + 0.0005 * (b + 16 * t - 8 - 0.1 * c * w**2) ** 2,
    )


@best_known(0.1698407035)
def jacobson_lele() -> Problem:
    """PSOPT, with a moving state constraint: 0.1698."""
    _, v = x = symbols("p v")
    u = symbols("force")
    return Problem(
        x, u, [v, u[0] - v], [0, -1], 1, running_cost=squares(x) + 0.005 * u[0] ** 2, u_min=-20,
        u_max=20, path=[(-inf, v - 8 * (t - 0.5) ** 2, -0.5)], x_guess=[0, 0],
    )


@best_known(2.982420359)
def two_link_arm() -> Problem:
    """PSOPT, after Luus: about 2.98 s."""
    p, q, bend, _ = x = symbols("p q bend turn")
    a, b = u = symbols("shoulder elbow")
    s, c = sin(bend), cos(bend)
    inertia = 31 / 36 + 2.25 * s**2
    dp = s * (2.25 * c * p**2 + 2 * q**2) + 4 / 3 * (a - b) - 1.5 * c * b
    dq = 7 / 3 * b - s * (3.5 * p**2 + 2.25 * c * q**2) - 1.5 * c * (a - b)
    goal = [0, 0, 0.5, 0.522]
    return Problem(
        x, u, [dp / inertia, dq / inertia, q - p, p], [0, 0, 0.5, 0], Free(3, 1, 10),
        terminal_cost=T, u_min=-1, u_max=1, goal=goal, x_guess=goal,
    )


def shuttle(most_heating: float | None) -> Problem:
    h, latitude, v, slope, heading = x = symbols("h latitude v slope heading")
    attack, bank = u = symbols("attack bank")
    r, density, degrees = 20902900 + h, 0.002378 * exp(-h / 23800), attack * 180 / pi
    push, g = density * v**2 / 2 * 2690 * 32.174 / 203000, 0.14076539e17 / r**2
    lift = push * (0.029244 * degrees - 0.20704)
    drag = push * (0.07854 - 6.1592e-3 * degrees + 6.21408e-4 * degrees**2)
    ode = [
        v * sin(slope), v / r * cos(slope) * cos(heading), -drag - g * sin(slope),
        lift * cos(bank) / v + cos(slope) * (v / r - g / v),
        lift * sin(bank) / (v * cos(slope)) + v / r * cos(slope) * sin(heading) * tan(latitude),
    ]
    shape = 1.0672181 - 1.9213774e-2 * degrees + 2.1286289e-4 * degrees**2
    heating = (shape - 1.0117249e-6 * degrees**3) * 17700 * sqrt(density) * (v / 1e4) ** 3.07
    x0, steep = [260000, 0, 25600, radians(-1), pi / 2], radians(89)
    return Problem(
        x, u, ode, x0, Free(1000, 100, 4000), substeps=2, terminal_cost=-latitude,
        u_min=[-pi / 2, -steep], u_max=[pi / 2, radians(1)], x_min=[0, -steep, 1, -steep, -inf],
        x_max=[inf, steep, inf, steep, inf], goal=[80000, None, 2500, radians(-5), None],
        path=[] if most_heating is None else [(-inf, heating, most_heating)],
        x_guess=line(x0, [80000, 0, 2500, radians(-5), pi / 2]),
    )


@best_known(-0.5958684501)
def shuttle_reentry() -> Problem:
    """Betts, in feet and without the longitude, which nothing reads: 0.59588 rad of latitude."""
    return shuttle(None)


THRUST = [  # thousands of pounds, by Mach number (0 to 1.8) and altitude
    [24.2, 24.0, 20.3, 17.3, 14.5, 12.2, 10.2, 5.7, 3.4, 0.1],
    [28.0, 24.6, 21.1, 18.1, 15.2, 12.8, 10.7, 6.5, 3.9, 0.2],
    [28.3, 25.2, 21.9, 18.7, 15.9, 13.4, 11.2, 7.3, 4.4, 0.4],
    [30.8, 27.2, 23.8, 20.5, 17.3, 14.7, 12.3, 8.1, 4.9, 0.8],
    [34.5, 30.3, 26.6, 23.2, 19.8, 16.8, 14.1, 9.4, 5.6, 1.1],
    [37.9, 34.3, 30.4, 26.8, 23.3, 19.8, 16.8, 11.2, 6.8, 1.4],
    [36.1, 38.0, 34.9, 31.3, 27.3, 23.6, 20.1, 13.4, 8.3, 1.7],
    [34.3, 36.6, 38.5, 36.1, 31.6, 28.1, 24.2, 16.2, 10.0, 2.2],
    [32.5, 35.2, 42.1, 38.7, 35.7, 32.0, 28.1, 19.3, 11.9, 2.9],
    [30.7, 33.8, 45.7, 41.3, 39.8, 34.6, 31.1, 21.7, 13.3, 3.1],
]


@best_known(331.0922767)
def time_to_climb() -> Problem:
    """Betts and PSOPT, in feet, with smooth fits for the tables and the air: about 320 s."""
    h, v, slope, weight = x = symbols("h v slope weight")
    (attack,) = u = symbols("attack")

    def ramp(value: SX, width: float) -> SX:
        return width * log1p(exp(value / width))

    above = ramp(h - 36089, 1000)
    cooling = 1 - 6.8756e-6 * (h - above)
    density, mach = 0.002377 * cooling**4.2559 * exp(-above / 20806), v / 1116.45 / sqrt(cooling)
    grid = np.meshgrid(np.linspace(0, 1.8, 10), [0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 7], indexing="ij")
    basis = np.polynomial.polynomial.polyvander2d(grid[0].ravel(), grid[1].ravel(), [4, 4])
    fit = np.linalg.lstsq(basis, np.ravel(THRUST))[0].round(9).reshape(5, 5)
    thrust = 1000 * sum(float(c) * mach**i * (h / 1e4) ** j for (i, j), c in np.ndenumerate(fit))
    fast = ramp(mach - 1.15, 0.02)
    lift_slope = 3.44 + 1 / cosh((mach - 1) / 0.06) ** 2 - 1.524 * fast
    cd = 0.013 + 0.0144 * (1 + tanh((mach - 0.98) / 0.06)) - 0.011 * fast
    cd += (0.54 + 0.15 * (1 + tanh((mach - 0.9) / 0.06)) + 0.14 * fast) * lift_slope * attack**2
    force, m, r = density * v**2 / 2 * 530, weight / 32.174, 20902900 + h
    g = 0.14076539e17 / r**2
    ode = [
        v * sin(slope), (thrust * cos(attack) - force * cd) / m - g * sin(slope),
        (thrust * sin(attack) + force * lift_slope * attack) / (m * v)
        + cos(slope) * (v / r - g / v),
        -thrust / 1600,
    ]
    x0, steep = [0, 424.26, 0, 42000], radians(89)
    return Problem(
        x, u, ode, x0, Free(500, 200, 500), terminal_cost=T, u_min=radians(-20),
        u_max=radians(20), x_min=[0, 1, -steep, 0], x_max=[69000, 2000, steep, 45000],
        goal=[65600, 968.148, 0, None], x_guess=line(x0, [65600, 968.148, 0, 33600]),
    )


@best_known(7.698286819)
def free_flying_robot() -> Problem:
    """Betts, after Sakawa, with each jet split into two signs: 7.91015, a local optimum."""
    _, _, angle, *rates = x = symbols("x y angle vx vy spin")
    u = symbols("left_on left_back right_on right_back")
    left, right = u[0] - u[1], u[2] - u[3]
    x0 = [-10, -10, pi / 2, 0, 0, 0]
    ode = [*rates, (left + right) * cos(angle), (left + right) * sin(angle), (left - right) / 5]
    return Problem(
        x, u, ode, x0, 12, running_cost=sum(u), u_min=0, u_max=1, goal=[0] * 6,
        path=[(-inf, u[0] + u[1], 1), (-inf, u[2] + u[3], 1)], x_guess=line(x0, [0] * 6),
    )


# Bryson and Ho, and the examples of dymos and CasADi


@best_known(-1.525253386)
def orbit_raising() -> Problem:
    """Bryson and Ho: a radius of 1.5252."""
    r, out, along = x = symbols("r out along")
    (angle,) = u = symbols("angle")
    push = 0.1405 / (1 - 0.0749 * t)
    ode = [out, along**2 / r - 1 / r**2 + push * sin(angle), push * cos(angle) - out * along / r]
    return Problem(
        x, u, ode, [1, 0, 1], 3.32, terminal_cost=-r, goal=[None, 0, None],
        terminal=[(0, along - 1 / sqrt(r), 0)],
    )


@best_known(102.4072796)
def mountain_car() -> Problem:
    """The mountain car of dymos, after Moore: about 102."""
    p, v = x = symbols("p v")
    u = symbols("throttle")
    return Problem(
        x, u, [v, 0.001 * u[0] - 0.0025 * cos(3 * p)], [-0.5, 0], Free(500, 0.05, 10000),
        terminal_cost=T, u_min=-1, u_max=1, x_min=[-1.2, -0.07], x_max=[0.5, 0.07],
        goal=[0.5, None], terminal=[(0, v, inf)], u_guess=np.sin(line([0], [1], knots=100)),
        x_guess=line([-0.5, 0], [0.5, 0.07]),
    )


@best_known(1.904634044)
def race_car() -> Problem:
    """CasADi's race car, under a speed limit that varies along the track: 1.905 s."""
    p, v = x = symbols("p v")
    u = symbols("throttle")
    return Problem(
        x, u, [v, u[0] - v], [0, 0], Free(1, 0.01), terminal_cost=T, u_min=0, u_max=1,
        path=[(-inf, v + sin(2 * pi * p) / 2, 1)], goal=[1, None], x_guess=[0, 1],
    )


# mintOC, relaxed, and Luus's reactors


def lotka(u: list[SX], prey_catch: SX, hunter_catch: SX, **more: Any) -> Problem:
    prey, hunters = x = symbols("prey hunters")
    ode = [prey * (1 - hunters - prey_catch), hunters * (prey - 1 - hunter_catch)]
    return Problem(x, u, ode, [0.5, 0.7], 12, running_cost=squares(x, 1), u_min=0, u_max=1, **more)


@best_known(1.344405243)
def lotka_fishing() -> Problem:
    """mintOC, with a singular arc: 1.34408."""
    u = symbols("fishing")
    return lotka(u, 0.4 * u[0], 0.2 * u[0])


@best_known(-0.610791971)
def batch_reactor() -> Problem:
    """Luus, after Ray, with the temperature in kelvin: a yield of 0.6108."""
    a, b = x = symbols("a b")
    (kelvin,) = u = symbols("kelvin")
    first, second = 4000 * exp(-2500 / kelvin) * a**2, 620000 * exp(-5000 / kelvin) * b
    return Problem(
        x, u, [-first, first - second], [1, 0], 1, terminal_cost=-b, u_min=298, u_max=398,
        u_guess=348,
    )


@best_known(0.1331384358)
def stirred_tank() -> Problem:
    """Luus's reactor with two minima: 0.133094, and 0.24443."""
    heat, amount = x = symbols("heat amount")
    (flow,) = u = symbols("flow")
    reaction = (amount + 0.5) * exp(25 * heat / (heat + 2))
    return Problem(
        x, u, [reaction - (2 + flow) * (heat + 0.25), 0.5 - amount - reaction], [0.09, 0.09], 0.78,
        substeps=2, running_cost=squares(x) + 0.1 * flow**2,
    )


# ALTRO, which publishes no optima


def altro(x: list[SX], u: list[SX], ode: list[SX], x0: list[float], goal: list[float],
          duration: float, weights: tuple[float, float, float]) -> Problem:
    q, r, final = weights
    return Problem(
        x, u, ode, x0, duration, goal=goal, terminal_cost=final * squares(x, goal) / 2,
        stage_cost=duration / 100 * (q * squares(x, goal) + r * squares(u)) / 2,
    )


def car(*task: Any) -> Problem:
    x, u = symbols("x y heading"), symbols("speed turn")
    return altro(x, u, [u[0] * cos(x[2]), u[0] * sin(x[2]), u[1]], *task)


@best_known(0.0540669946)
def parallel_park() -> Problem:
    """ALTRO's car, moved sideways within a corridor."""
    return replace(
        car([0, 0, 0], [0, 1.5, 0], 3, (0.01, 0.01, 100)), u_min=-2, u_max=2,
        x_min=[-0.25, -0.001, -inf], x_max=[0.25, 1.501, inf], u_guess=0.1,
    )


@best_known(0.3255245403)
def car_escape() -> Problem:
    """ALTRO's car, from one room to the next, with walls of 170 discs."""
    base = car([2.5, 2.5, 0], [7.5, 2.5, 0], 3, (0.001, 0.01, 100))
    walls = [([at, 0], [at, 5], 30) for at in (0, 5, 10)]
    walls += [([0, 0], [10, 0], 50), ([0, 5], [3, 5], 15), ([5, 5], [8, 5], 15)]
    discs = np.vstack([line(a, b, knots=count) for a, b, count in walls])
    way = [[4, 5, 0.785], [5, 6.25, 0], [7.5, 6.25, -0.261], [9, 5, -1.57]]
    return replace(
        base, u_min=-5, u_max=5, u_guess=1, x_guess=line(base.x0, *way, [7.5, 2.5, 0]),
        path=[(0.25, squares(base.states[:2], centre), inf) for centre in discs],
    )


@best_known(59.58893912)
def acrobot() -> Problem:
    """ALTRO's swing-up of two unit links, driven at the elbow."""
    a, b, p, q = x = symbols("shoulder elbow p q")
    u = symbols("torque")
    m11, m12, m22 = 3 + 1 / 6 + 2 * cos(b), 1 + 1 / 12 + cos(b), 1 + 1 / 12
    f1 = sin(b) * (2 * p + q) * q - p - 9.81 * (2 * cos(a) + cos(a + b))
    f2 = u[0] - sin(b) * p**2 - q - 9.81 * cos(a + b)
    det = m11 * m22 - m12**2
    ode = [p, q, (m22 * f1 - m12 * f2) / det, (m11 * f2 - m12 * f1) / det]
    base = altro(x, u, ode, [-pi / 2, 0, 0, 0], [pi / 2, 0, 0, 0], 5, (1, 0.01, 100))
    return replace(base, u_min=-15, u_max=15)
