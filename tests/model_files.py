"""A small model file, and processes that load it."""

import os
import subprocess
import sys

from tests.support import ROOT

# In CasADi, which a new process imports sooner than sympy. The optimum is u = w / (1 + w).
ONE_STEP = """\
import casadi as ca
from codegen import Model, Parameter

x, u, r = (ca.SX.sym(name) for name in "xur")
w = 1
model = Model(
    states=x, controls=u, parameters=[Parameter(r, 1)], next_state=x + u, horizon=1,
    stage_cost=u**2, terminal_cost=w * (x - r) ** 2, name="step",
)
"""


def write_model(path, w=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(ONE_STEP.replace("w = 1", f"w = {w}"))
    return path


def weight(lib):
    """w, by the library that compiles soonest."""
    return lib.values(0, 0).terminal_cost


def start_python(code, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def output(process):
    printed, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return printed.strip()
