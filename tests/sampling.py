"""MPPI's noise as the C draws it, and small models for its tests."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import casadi as ca
import numpy as np

import codegen
from codegen import Model, Parameter, Soft
from codegen.native import compiler, cpu
from tests.support import ROOT, require


@cache
def _probe(flags, is_single):
    require("gcc")
    folder = tempfile.TemporaryDirectory(prefix="codegen-probe-")
    Path(folder.name, "sizes.h").write_text(f"#define SINGLE_PRECISION {int(is_single)}\n")
    source = [f"-I{ROOT / 'runtime'}", "-I.", ROOT / "tests" / "mppi_probe.c"]
    command = ["gcc", *compiler.FLAGS, *flags, *source, "-lm", "-o", "probe"]
    subprocess.run(command, cwd=folder.name, check=True)
    return folder


def draws(samples, count, seed=0, update=0, is_single=False):
    """Words (samples, count, 2) and normals (samples, count, 4), at the width of CODEGEN_ISA."""
    probe = Path(_probe(tuple(cpu.target_flags()), is_single).name, "probe")
    written = subprocess.check_output([probe, *map(str, (seed, update, samples, count))])
    rows = np.frombuffer(written).reshape(count, samples, 6).swapaxes(0, 1)
    return rows[..., :2].astype(np.uint32), rows[..., 2:]


def normals(samples, horizon, nu, seed=0, update=0):
    """By sample, stage and control. A draw serves one control at four stages."""
    drawn = draws(samples, -(-horizon // 4) * nu, seed, update)[1]
    return drawn.reshape(samples, -1, nu, 4).swapaxes(2, 3).reshape(samples, -1, nu)[:, :horizon]


@cache
def rough():
    """A bit of everything, and no useful derivative."""
    x, u = ca.SX.sym("x", 2), ca.SX.sym("u", 2)
    t, goal, gain, wall = map(ca.SX.sym, ["t", "goal", "gain", "wall"])
    model = Model(
        states=x,
        controls=u,
        time=t,
        parameters=[Parameter(goal, 1, per_stage=True), Parameter(gain, 1), Parameter(wall, 9)],
        next_state=[x[0] + gain * u[0] / 2, x[1] + ca.floor(4 * u[1]) / 8 + ca.sin(t) / 10],
        dt=0.5,
        horizon=7,
        stage_cost=(x[0] - goal) ** 2 + x[1] ** 2 + 0.3 * (x[0] < x[1]) + ca.sumsqr(u) / 10,
        terminal_cost=ca.sumsqr(x),
        u_min=[-1, -0.5],
        u_max=[0.6 + t / 10, 0.5],
        constraints=[x[0] <= wall, Soft(u[1] <= 0.2, 3, linear=0.5)],
        name="rough",
    )
    return codegen.load(model)


@cache
def staircase(precision="float64"):
    """One unbounded control, whose cost is one of three `heights`, by where it lies to `edges`."""
    x, u, root = map(ca.SX.sym, ["x", "u", "root"])
    heights, edges = ca.SX.sym("heights", 3), ca.SX.sym("edges", 2)
    upper = ca.if_else(u < edges[1], heights[1], heights[2] + ca.sqrt(root))
    model = Model(
        states=x,
        controls=u,
        parameters=[
            Parameter(heights, [2, 1, 0], name="heights"),
            Parameter(edges, [0, 1], name="edges"),
            Parameter(root, 0),
        ],
        next_state=x + u,
        horizon=1,
        stage_cost=ca.if_else(u < edges[0], heights[0], upper),
    )
    return codegen.load(model, precision)


@cache
def two_carts():
    """Each is pushed by a control of its own, in that control's `unit`, and the first is pulled."""
    x, u, unit, most = ca.SX.sym("x", 4), ca.SX.sym("u", 2), ca.SX.sym("unit", 2), ca.SX.sym("most")
    push = u / unit
    model = Model(
        states=x,
        controls=u,
        parameters=[Parameter(unit, [1, 1], name="unit"), Parameter(most, np.inf)],
        next_state=x + ca.vertcat(x[2:], push - ca.DM([1, 0])) / 10,
        horizon=23,
        stage_cost=ca.sumsqr(x[:2]) + (ca.sumsqr(x[2:]) + ca.sumsqr(push)) / 10,
        u_min=-most,
        u_max=most,
        x0=[1, -2, 0, 0],
    )
    return codegen.load(model)
