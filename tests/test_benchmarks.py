"""The instruments that the benchmarks judge by, as far as they need no extra package."""

import numpy as np
import pytest

from benchmarks import problems
from benchmarks.contenders import stages
from benchmarks.peers.nlp import Nlp, Referee
from benchmarks.profile import Probed


@pytest.fixture(autouse=True, scope="module")
def peer_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("peers")))
        yield


@pytest.mark.parametrize("method", ["ipopt", "fatrop"])
def test_a_peer_reaches_the_constrained_optimum(method):
    found = Nlp(stages("obstacles"), method).outcome()
    assert found.converged
    assert found.cost == pytest.approx(problems.OPTIMA["obstacles"], rel=1e-6)


def test_the_referee_tells_an_optimum_from_a_feasible_plan():
    problem = stages("obstacles")
    standing = problem.judge(problem.roll_out(problem.x0), problem.u_guess, 0, True)
    assert standing.converged
    assert standing.cost == pytest.approx(60 * 0.1 * 6**2 + 50 * 6**2)
    referee = Referee(problem)
    assert referee.improvement(standing) > 0.5
    assert abs(referee.improvement(Nlp(problem, "ipopt").outcome())) < 1e-6


def test_a_plan_with_a_defect_has_not_converged_whatever_its_solver_says():
    problem = stages("obstacles")
    x = problem.roll_out(problem.x0)
    x[-1, 0] += 1e-4
    assert not problem.judge(x, problem.u_guess, 0, True).converged


def test_the_probes_run_inside_the_solver():
    parts = Probed("unicycle").parts()
    assert parts.shape == (3,)
    assert np.all(parts > 0)
