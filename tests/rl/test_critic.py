"""The health score, the greedy action and the file, on critics whose answers are known."""

import subprocess
import sys

import numpy as np
import pytest
from numba import njit

import rl
import youla
from ren import Explicit
from rl.critic import Critic, CriticRecord
from rl.ranking import score
from youla.laws import files


def affine(weights):
    return Explicit(weights, 0, [], [], [])


@pytest.fixture
def critic():
    """Rates 2xa − a²: the best input is 10x above its rest, which is 5, and x rests at 1."""
    return Critic(affine([[2, 0], [0, -1]]), [5], (-5, 15), x_rest=1)


def test_health_counts_the_actions_that_are_no_better(critic):
    health = critic.health([[0, 0, 0, 0.5, 2]], [[0, 0.25, 10, -10, 10]])
    assert health == pytest.approx(100 * np.array([81, 80, 2, 1, 81]) / 81)


def test_a_command_past_a_limit_counts_as_the_limit(critic):
    assert critic.health([[2, -2]], [[1e9, 1e9]]) == pytest.approx([100, 100 / 81])


def test_what_is_not_finite_scores_zero(critic):
    health = critic.health([[np.nan, np.inf, 0, 2, 0]], [[0, 0, np.nan, np.inf, 0]])
    assert health.tolist() == [0, 0, 0, 0, 100]


def test_several_inputs_agree_with_rating_every_level():
    rng = np.random.default_rng(0)
    critic = Critic(affine(rng.normal(size=(6, 3))), [0, 1], ([-1, 0.3], [2, 1.7]))
    states, a = rng.normal(size=(2, 50)), rng.uniform(-1, 1, (2, 50))
    low, high = (end[:, None] for end in critic.room)
    cubics = critic.coefficients(states).reshape(2, 3, 50)
    levels, powers = np.linspace(-1, 1, 81), np.arange(1, 4)
    every = np.einsum("iks,lk->lis", cubics, levels[:, None] ** powers)
    taken = (cubics * a[:, None] ** powers[:, None]).sum(axis=1)
    health = critic.health(states, low + (high - low) * (a + 1) / 2)
    assert health == pytest.approx(100 * (every <= taken).mean(axis=0).min(axis=0))
    greedy = critic.greedy(states)
    assert greedy == pytest.approx(low + (high - low) * every.argmax(axis=0) / 80)
    assert (critic.health(states, greedy) == 100).all()


def test_compiled_code_can_score():
    caller = njit(lambda c, u, high: score(c, u, -high, high, 81))
    assert caller(np.array([0.0, -1.0]), np.ones(1), np.ones(1)) == pytest.approx(200 / 81)


def test_step_is_in_the_users_units(critic):
    critic.reset()
    assert [critic.step(x)[0] for x in (1, [1.31], 9)] == [5, 8, 15]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.step([1, 2]), "whole state"),
        (lambda c: c.step(np.nan), "finite"),
        (lambda c: c.step(1e308), "overflows"),
        (lambda c: c.health([0, 0], [[0, 0]]), r"shape \(1, scenarios\)"),
        (lambda c: c.health([[0, 0]], [[0]]), "as many scenarios"),
        (lambda c: c.greedy([["up"]]), "real numbers"),
        (lambda c: Critic(c.network, [0], (None, 1)), "both sides"),
        (lambda c: Critic(c.network, [0, 0, 0], (-1, 1)), "coefficients for each"),
    ],
)
def test_bad_input_is_named(critic, call, message):
    with pytest.raises(youla.InputError, match=message):
        call(critic)


def test_a_saved_critic_runs_without_the_heavy_libraries(critic, tmp_path):
    critic.save(tmp_path / "critic.json")
    code = (
        "import sys, rl; early = {'numba', 'scipy', 'pydantic'} & set(sys.modules);"
        "u = rl.load('critic.json').step(1.31);"
        "print(u, early | {'torch', 'cvxpy', 'control', 'matplotlib'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed == "[8.] set()\n"


def test_a_file_whose_parts_disagree_is_refused(critic, tmp_path):
    record = CriticRecord.of(critic).model_copy(update={"x_rest": [0.0, 0.0]})
    files.save(tmp_path / "critic.json", "sarsa-critic", record)
    with pytest.raises(youla.FileError, match="x_rest"):
        rl.load(tmp_path / "critic.json")
