"""The commands on DP and on a model file that binds an MDP, and what they export."""

import csv
import json
import math
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import codegen
from tests.commands import run_command
from tests.support import MODELS, example, require

pytestmark = pytest.mark.usefixtures("in_empty_folder")

GRID = [(-math.pi, math.pi, 61), (-10, 10, 61)]
PENDULUM = f"{shlex.quote(str(MODELS / 'pendulum.py'))} --solver dp --option 'grid={GRID}'"
LAKE, INVENTORY = (shlex.quote(str(MODELS / f"{n}.py")) for n in ("frozen_lake", "inventory"))
AWKWARD = """
from codegen import MDP
states, actions = ["=A1", "a */ b", -1, 1, "$x$"], ["??/", "θ", "Θ"]
def outcomes(state, action):
    place = states.index(state)
    yield 1, states[(place + actions.index(action)) % 5], place * actions.index(action)
model = MDP.from_function(states, actions, outcomes, 0.5)
"""


def run(line, status=0):
    outcome = run_command(shlex.split(line))
    assert outcome.status == status, outcome.err
    return json.loads(outcome.out) if "--json" in line else outcome.out + outcome.err


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def figures(monkeypatch):
    drawn, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (drawn.append(f), save(f, *a, **k)))
    return drawn


def test_solve_draws_the_value_and_the_policy_over_the_grid(figures):
    solver = example("pendulum").dp(GRID, parameters={"damping": 0.3})
    printed = run(f"solve {PENDULUM} --set damping=0.3 --x0 2,0 --plot p.png --json")
    assert_array_equal(printed["u"], solver.solve([2, 0]).u)
    value, policy = (axes for axes in figures[0].axes if axes.get_title())
    assert_array_equal(value.collections[0].get_array(), solver.table().value.T)
    assert_array_equal(policy.collections[0].get_array(), solver.table().policy[..., 0].T)
    assert_allclose(policy.get_ylim(), [-10, 10], atol=0.2)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_solve_and_simulate_print_the_table_and_the_loop():
    solver = example("pendulum").dp(GRID)
    printed = run(f"solve {PENDULUM}")
    assert f"{solver.value([math.pi, 0]):.10g}" in printed and "switches" in printed
    loop = run(f"simulate {PENDULUM} --steps 30 --json")
    assert_array_equal(loop["u"], codegen.simulate(solver, 30).u)
    assert "max_iterations=1" in run(f"solve {PENDULUM} --option max_iterations=1", 1)


def test_solve_draws_the_lakes_policy_as_arrows(figures):
    printed = run(f"solve {LAKE} --plot lake.png --csv lake.csv")
    assert "0.54202593" in printed
    header, start, *others = read_csv("lake.csv")
    assert header == ["state", "value", "action"] and len(others) == 15
    assert (start[0], float(start[1]), start[2]) == ("(0, 0)", pytest.approx(0.542025932), "left")
    arrows = figures[0].axes[1].collections[-1]
    drawn = {(y, x): (u, v) for (x, y), u, v in zip(arrows.XY, arrows.U, arrows.V, strict=True)}
    assert len(drawn) == 11
    assert [drawn[tile] for tile in [(0, 0), (0, 1), (3, 2)]] == [(-1, 0), (0, -1), (0, 1)]
    assert figures[0].axes[1].yaxis_inverted()


def test_options_of_an_mdp():
    sure = run(f"solve {LAKE} --solver dp --option discount=1,method=policy_iteration --json")
    assert sure["value"][0] == pytest.approx(14 / 17) and sure["error_bound"] < 1e-8
    assert_allclose(np.max(sure["q"], axis=1), sure["value"])
    finite = run(f"solve {INVENTORY} --option horizon=3 --json")
    schedule = codegen.load(MODELS / "inventory.py").backward_induction(3)
    assert_array_equal(finite["policy"], schedule.policy)
    assert "0.8628374" in run(f"solve {LAKE} --x0 3,2").partition("start")[2]


def test_simulate_walks_an_mdp(figures):
    walk = run(f"simulate {INVENTORY} --steps 30 --x0 7 --csv w.csv --plot w.svg --json")
    assert walk["states"][0] == 7 and len(walk["actions"]) == 30
    assert np.all(np.diff(walk["states"]) <= walk["actions"])
    assert [int(row[1]) for row in read_csv("w.csv")[1:]] == walk["states"]
    assert figures[0].axes[0].lines[0].get_ydata().tolist() == walk["states"]
    assert "it ended" in run(f"simulate {LAKE} --steps 10000 --option seed=1 --plot l.svg")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        (f"solve {LAKE} --solver ilqr", 2, "only solver is dp"),
        (f"solve {LAKE} --set slip=0", 2, "no parameters"),
        (f"solve {LAKE} --option metod=x", 2, "Did you mean 'method'"),
        (f"solve {LAKE} --option horizon=3,tolerance=1", 2, "has no tolerance"),
        (f"solve {LAKE} --x0 9", 2, "written as (0, 0)"),
        (f"solve {LAKE} --precision float32", 2, "solved in float64"),
        (f"solve {LAKE} --option max_iterations=1", 1, "above the tolerance"),
        (f"simulate {PENDULUM} --plant {LAKE}", 2, "not an MDP"),
        (f"build {LAKE}", 0, "16 states and 4 actions"),
        (f"build {LAKE} -o out", 2, "no folder to write"),
        (f"export {LAKE} -o out --option horizon=3", 2, "Unknown option"),
        (f"export {PENDULUM} -o out --option grid=-3,3,1001;-9,9,1001", 2, "1,002,001"),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" not in value else "",
)
def test_what_does_not_apply_is_refused(line, status, message):
    assert message in run(line, status)
    assert not list(Path().iterdir())


def output_of(name, body):
    """The numbers that a C program prints, with the export in out/."""
    main = f'#include <stdio.h>\n#include <math.h>\n#include "{name}.h"\nint main(void) {{{body}}}'
    Path("main.c").write_text(main)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *strict, "-Iout", "main.c", f"out/{name}.c", "-lm"], check=True)
    lines = subprocess.check_output(["./a.out"], text=True).splitlines()
    return np.array([line.split() for line in lines], float)


def verified_on_the_board():
    require("arm-none-eabi-gcc", "qemu-system-arm")
    report = run("verify out --target cortex-m4f --json")
    assert report["passed"]
    return report


def test_an_exported_grid_has_the_desktops_values_and_controls():
    run(f"export {PENDULUM} --set damping=0.3 -o out")
    found = output_of(
        "pendulum",
        """
        static pendulum_solver solver;
        pendulum_init(&solver);
        for (int k = 0; k <= 200; k++) {
          float x[2] = {9 * sinf(k + 1.0f), k < 200 ? 12 * cosf(0.7f * k) : NAN}, u[1];
          const int status = pendulum_control(&solver, x, u);
          printf("%.9g %.9g %g %.9g %d\\n", x[0], x[1], u[0], pendulum_value(&solver, x), status);
        }""",
    )
    solver = example("pendulum").dp(GRID, parameters={"damping": 0.3})
    x, (u, value, status) = found[:-1, :2], found.T[2:]
    assert_allclose(value[:-1], solver.value(x), rtol=1e-4)
    assert np.sum(u[:-1] != [solver.control(state)[0] for state in x]) <= 2
    assert not status[:-1].any()
    assert status[-1] == 2 and u[-1] == u[-2] and np.isnan(value[-1])

    report = verified_on_the_board()
    assert report["compared_steps"] >= 0.9 * report["steps"]
    assert report["flash_bytes"] < 4 * 61**2 + 12_000 and report["ram_bytes"] < 500


def test_an_exported_grid_keeps_its_constraints():
    Path("wall.py").write_text("""
import sympy as sp
from codegen import Model
x, u = sp.symbols("x u")
model = Model(states=x, controls=u, next_state=x + u, horizon=3, stage_cost=(x - 9) ** 2 + u**2,
              u_min=-1, u_max=1, x_max=2.6, options={"dp": {"grid": [(0, 4, 41)], "actions": 5}})
""")
    run("export wall.py --solver dp --precision float64 -o out")
    found = output_of(
        "wall",
        """
        static wall_solver solver;
        wall_init(&solver);
        for (double x = 0, u; x < 6; x++) {
          const int status = wall_control(&solver, &x, &u);
          printf("%g %d\\n", u, status);
        }""",
    )
    assert found.tolist() == [[1, 0], [1, 0], [0.5, 0], [-0.5, 0], [-1, 1], [-1, 1]]
    assert run("verify out --json")["passed"]
    run("solve wall.py --solver dp --plot wall.svg")


def test_an_exported_mdp_is_its_policy_and_values():
    run(f"export {LAKE} -o out")
    found = output_of(
        "frozen_lake",
        """
        for (int s = -1; s <= FROZEN_LAKE_STATES; s++)
          printf("%d %.9g\\n", (int)frozen_lake_action(s), frozen_lake_value(s));
        return frozen_lake_action(FROZEN_LAKE_STATE_3_2) != FROZEN_LAKE_ACTION_DOWN;""",
    )
    best = codegen.load(MODELS / "frozen_lake.py").solve()
    assert_array_equal(found[:, 0], [-1, *best.policy, -1])
    assert_allclose(found[:, 1], [np.nan, *best.value, np.nan], rtol=1e-7)
    report = verified_on_the_board()
    assert report["ram_bytes"] == 0 and report["instructions"] < 30


def test_verify_finds_one_wrong_entry_of_a_large_table():
    Path("ring.py").write_text("""
from codegen import MDP
model = MDP.from_function(2000, 2, lambda s, a: [(1, (s + a) % 2000, a)], 0.5)
""")
    run("export ring.py --precision float64 -o out")
    assert run("verify out --json")["passed"]
    source = Path("out/ring.c")
    source.write_text(source.read_text().replace("1, 1, 1,", "1, 0, 1,", 1))
    assert not run("verify out --json", 1)["passed"]


def test_labels_stay_text():
    Path("odd-one.py").write_text(AWKWARD, "utf-8")
    run("solve odd-one.py --csv odd.csv --plot odd.svg --x0 -1")
    assert [row[0] for row in read_csv("odd.csv")[1:]] == ["'=A1", "a */ b", "-1", "1", "$x$"]
    run("export odd-one.py -o out")
    places = output_of("odd_one", 'printf("%d %d\\n", ODD_ONE_STATE_MINUS_1, ODD_ONE_STATE_1);')
    assert places.tolist() == [[2, 3]]
