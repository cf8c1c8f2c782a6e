"""A built folder holds its model's graph, from which the same solvers can be built again."""

import numpy as np
import pytest
import sympy as sp

import codegen
from codegen import Model, Parameter, Soft
from codegen.generate import ModelSource
from codegen.library import Library
from codegen.model import storage
from tests.support import MODELS


def motor():
    x, v, u, load, length, t = sp.symbols("x v u load length t")
    return Model(
        states=[x, v],
        controls=u,
        time=t,
        parameters=[
            Parameter(load, 0.1, per_stage=True),
            Parameter(length, 1, free=True, bounds=(0.5, 2)),
        ],
        mass_matrix=sp.Matrix([[1, 0], [0.1, 1 + length**2]]),
        ode=[v, codegen.lookup(u, [-1, 0, 0.5, 1], [-1, 0, 0.8, 1]) - load * sp.cos(t)],
        dt=0.2,
        horizon=8,
        running_cost=(x - 1) ** 2 + 0.1 * u**2,
        u_min=-1,
        u_max=1,
        constraints=[Soft(v <= 0.3, 2, linear=1)],
        terminal_constraints=[sp.Eq(v, 0)],
    )


@pytest.mark.parametrize("model", [motor, lambda: MODELS / "unicycle.py"])
def test_a_rebuild_from_the_folder_finds_the_same_plan(model, tmp_path):
    lib = codegen.load(model())
    lib.build(tmp_path, "ilqr")
    (file,) = tmp_path.glob("src/graph-*/model.json")
    problem = storage.loads(file.read_text())
    again = Library(ModelSource(problem, "float64", lib.name))
    assert again.source.description == lib.source.description
    plan, rebuilt = lib.ilqr().solve(), again.ilqr().solve()
    assert rebuilt.cost == pytest.approx(plan.cost, rel=1e-8)
    np.testing.assert_allclose(rebuilt.multipliers, plan.multipliers, atol=1e-4)
