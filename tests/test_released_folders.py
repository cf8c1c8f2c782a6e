"""Folders that a release built keep opening. The fixtures are from commit 3e31579, for SSE2."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import codegen

# Each folder's cost from its model's start, as the release found it.
COSTS = {"constraints": 76.01935962, "free_parameter": 2, "float32": 242.9707336}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("format1")
    for name in COSTS:
        with tarfile.open(Path(__file__).parent / f"fixtures/format1_{name}.tar.xz") as archive:
            archive.extractall(root, filter="data")
    return root


@pytest.mark.parametrize("solver", ["ilqr", "gnms"])
@pytest.mark.parametrize("name", COSTS)
def test_it_solves_controls_and_takes_batches(folders, name, solver):
    lib = codegen.load(folders / name)
    planner = lib.solver(solver)
    plan = planner.solve()
    assert plan.cost == pytest.approx(COSTS[name], rel=1e-4)
    assert planner.control(plan.x[1]) == pytest.approx(plan.u[1], abs=0.05)
    np.testing.assert_array_equal(planner.solve_batch([lib.x0, lib.x0])[1].u, plan.u)


def test_its_other_solvers_and_evaluations_work(folders):
    lib = codegen.load(folders / "float32")
    assert lib.precision == "float32"
    assert lib.ilqr(hessian="exact").solve().cost == pytest.approx(COSTS["float32"], rel=1e-4)
    assert lib.lqr().solve([0.1, 0]).cost == pytest.approx(lib.ilqr().solve([0.1, 0]).cost, 1e-3)
    assert lib.mppi().solve().converged
    assert lib.expansion([0, 0], [0]).B[1, 0] == pytest.approx(0.05, rel=0.01)


def test_its_sources_compile_on_another_cpu(folders, monkeypatch):
    monkeypatch.setattr("codegen.native.cpu.features", frozenset)
    plan = codegen.load(folders / "free_parameter").ilqr().solve()
    assert plan.parameters["duration"] == pytest.approx(2)


def test_it_says_what_it_lacks(folders):
    lib = codegen.load(folders / "constraints")
    plan = lib.ilqr().solve()
    for name in ("costates", "multipliers", "residual"):
        with pytest.raises(AttributeError, match=r"format 1.*codegen build"):
            getattr(plan, name)
    with pytest.raises(ValueError, match="format 1"):
        lib.ilqr().solve(guess=plan)
    with pytest.raises(ValueError, match=r"format 1.*qp_iterations"):
        lib.ilqr(qp_iterations=4)


def test_a_copy_of_it_keeps_its_format(folders, tmp_path):
    codegen.load(folders / "free_parameter").build(tmp_path, "ilqr")
    copy = codegen.load(tmp_path)
    assert copy.source.format == 1 and copy.ilqr().solve().cost == pytest.approx(2)
