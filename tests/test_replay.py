"""A board's log, written by an export and read back by `codegen replay`."""

import csv
import json
import re
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from codegen.logs import Column, read_log
from tests.commands import run_command
from tests.exports import STRICT, run

MODEL = """
import sympy as sp, codegen
x, v, u, t, goal, drag = sp.symbols("θ cold u t goal drag")
model = codegen.Model(
    states=[x, v], controls=[u], time=t, ode=[v, u - drag * v], dt=0.1, horizon=8, du_max=0.5,
    parameters=[codegen.Parameter(goal, 1, per_stage=True), codegen.Parameter(drag, 0.1)],
    stage_cost=(x - goal - sp.sin(t)) ** 2 + 0.1 * u**2, u_min=-2, u_max=2, x_max=[None, 0.8],
)
"""
BOARD = """
#include <math.h>
#include <stdio.h>
#include "cart.h"
static cart_solver s;
int main(void) {
  float x[2] = {0, 0}, u[1], goal[9], row[CART_LOG_SIZE];
  const float drag = 0.7f, applied = 0.25f;
  cart_init(&s);
  puts("booting, version 1.2");
  puts(CART_LOG_COLUMNS);
  for (unsigned k = 0; k < 60; k++) {
    const float reading[2] = {k == 20 ? NAN : x[0], x[1]};
    for (int i = 0; i < 9; i++) goal[i] = k + (unsigned)i < 30 ? 1.0f : -1.0f;
    cart_set_goal(&s, goal);
    cart_set_clock(&s, 604800 + k / 10, (float)(k % 10) / 10);
    if (k == 10) cart_set_drag(&s, &drag);
    if (k == 35) cart_set_max_iterations(&s, 1);
    if (k == 40) cart_reset(&s);
    if (k == 45) cart_set_previous(&s, &applied);
    cart_control_logged(&s, reading, u, row);
    for (int i = 0; i < CART_LOG_SIZE; i++) printf(i ? ",%.9g" : "%.9g", (double)row[i]);
    puts("");
    cart_next_state(&s, x, u, x);
  }
}
"""


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    (folder / "cart.py").write_text(MODEL, "utf-8")
    (folder / "main.c").write_text(BOARD)
    assert run_command(["export", folder / "cart.py", "-o", folder, "--steps", 2]).status == 0
    run("gcc", *STRICT, "main.c", "cart.c", "-lm", cwd=folder)
    (folder / "log.csv").write_text(run(folder / "a.out"))
    return folder


def replay(board, log="log.csv", *arguments):
    return run_command(["replay", board / "cart.py", board / log, *arguments])


def test_a_replay_finds_the_boards_controls(board):
    found = json.loads(replay(board, "log.csv", "--json").out)
    assert len(found["u"]) == 60 and np.ptp(found["u"]) > 2
    assert_allclose(found["u"], found["logged_u"], atol=5e-3)
    assert list(found["failures"]) == ["20"] and "not finite" in found["failures"]["20"]
    assert_allclose(np.diff(found["t"]), 0.1, atol=1e-6)


def test_other_options_show_as_a_difference(board):
    found = json.loads(replay(board, "log.csv", "--json", "--solver", "mppi").out)
    assert found["max_difference"] > 0.05


def test_the_plans_are_drawn(board):
    def lines(window):
        outcome = replay(board, "log.csv", "--plot", board / "plans.svg", "--window", window)
        assert outcome.status == 0 and "step 20" in outcome.out
        return (board / "plans.svg").read_text("utf-8").count("stroke: #b2b2b2")

    assert (lines("2:5"), lines("50:")) == (3 * 4, 3 * 10)


def test_a_simulations_file_is_a_log(board):
    flags = ["--precision", "float32", "--option", "max_iterations=2"]
    run_command(["simulate", board / "cart.py", "--csv", board / "loop.csv", *flags])
    assert json.loads(replay(board, "loop.csv", "--json").out)["max_difference"] < 1e-3


@pytest.mark.parametrize(
    ("old", "new", "arguments", "cause"),
    [
        (",theta,", ",angle,", [], "no column for theta"),
        ("goal_at_3", "other", [], "no column for goal_at_3"),
        ("", "", ["--window", "70:80"], "steps 0 to 59"),
        ("", "", ["--csv", "edited.csv"], "overwritten"),
    ],
)
def test_a_bad_log_or_argument_is_named(board, monkeypatch, old, new, arguments, cause):
    monkeypatch.chdir(board)
    (board / "edited.csv").write_text((board / "log.csv").read_text().replace(old, new))
    outcome = replay(board, "edited.csv", *arguments)
    assert outcome.status == 2 and cause in outcome.err


COLUMNS = [Column("t", "t"), Column("theta", "θ"), Column("speed", "speed")]
CLEAN = "t,theta,speed\n0,-0.25,1500.5\n0.1,nan,2e-05\n0.2,3,-inf\n"


def read(folder, text, encoding="utf-8"):
    (folder / "log.csv").write_bytes(text.encode(encoding))
    return np.column_stack(list(map(read_log(folder / "log.csv", COLUMNS, COLUMNS).get, COLUMNS)))


@cache
def quoted():
    rows = csv.reader(CLEAN.splitlines())
    return "\n".join(",".join(f'"{cell}"'.replace(".", ",") for cell in row) for row in rows)


SAVED = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "german": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
    "quoted commas": quoted(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": "Run 3: t theta speed\n\n,,\n" + CLEAN,
    "names": CLEAN.replace("t,theta,speed", "# T [s],Θ (rad),Speed"),
    "units and chatter": CLEAN.replace("\n", "\ns,rad,m/s\n\nbattery low\n", 1),
    "repeated header": CLEAN.replace("0.2,", "t,theta,speed\n0.2,"),
    "serial monitor": re.sub(r"(?m)^(?=.)", "12:00:01.250 -> ", CLEAN),
    "cut short": CLEAN + "0.3,1",
    "pandas": ",speed,t,theta\n0,1500.5,0,-0.25\n1,2E-05,0.1,\n2,-inf,0.2,3\n",
    "minus signs": CLEAN.replace("-", "−").replace("nan", "-nan(ind)"),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, kind):
    expected = [[0, -0.25, 1500.5], [0.1, np.nan, 2e-5], [0.2, 3, -np.inf]]
    assert_array_equal(read(tmp_path, SAVED[kind]), expected)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN, "utf-16", "UTF-8"),
        ("", "utf-8", "no line names the columns"),
        ("t,theta,speed\n", "utf-8", "no numbers under the header"),
        (CLEAN.replace(".", ","), "utf-8", "line 2 has 5 cells.*decimal commas"),
        (CLEAN.replace("0.1,nan,", "0.1,"), "utf-8", "line 3 has 2 cells"),
        (CLEAN.replace("0.2,", "0.2.1,"), "utf-8", "line 4, t is '0.2.1', which is no number"),
        (CLEAN.replace("0.2,", "#VALUE!,"), "utf-8", "line 4, t is '#value!'"),
        ("t;theta;speed\n0;1.250;2\n", "utf-8", "'1.250' may have a decimal mark or a thousands"),
        ("t;theta;speed\n0;0.5;2\n1;0,5;2\n", "utf-8", "line 3.*another decimal mark"),
        ("t,theta,speed,theta\n0,1,2,3\n", "utf-8", "more than one column theta"),
    ],
)
def test_a_file_that_cannot_be_read_is_explained(tmp_path, text, encoding, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text, encoding)
