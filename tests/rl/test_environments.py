"""The environments against Gymnasium's checks, published numbers and youla's simulator."""

import control
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rl
import youla
from ren import Explicit
from rl.environments.cartpole import cartpole
from rl.environments.task import STEPS, Task
from youla.model.cartpole import PRESETS
from youla.model.posing import pose
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import simulate

ID = "youla/CartPole-v0"


def tank(**changes):
    return pose(**youla.catalogue.problem("quadruple-tank") | changes)


def quiet(plant, **changes):
    return pose(plant, initial_state=0.01, u_limits=(-10, 10), **changes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_passes_gymnasiums_checks(preset):
    env = gymnasium.make(ID, preset=preset)
    check_env(env.unwrapped)
    assert (env.action_space.n, env.spec.max_episode_steps) == (81, STEPS)


def test_several_inputs_pass_them_too():
    env = rl.PlantEnv(tank(input_delay=[0, 2]))
    check_env(env, skip_render_check=True)
    assert env.action_space.nvec.tolist() == [81, 81]
    env.reset(seed=0)
    env.step([0, 80])
    # The state ends with the inputs on their way, newest first, in volts.
    assert env.step([0, 8])[0][-2:] == pytest.approx([1, 10])


def test_one_push_gives_the_published_state():
    env = rl.PlantEnv(quiet(PRESETS["classic"]))
    env.reset(options={"state": [0, 0, 0.15, 0]})
    assert env.step(80)[0] == pytest.approx([0, 0.192686, 0.15, -0.241804], abs=1e-6)


@pytest.mark.parametrize(
    ("state", "ends"),
    [
        ([0, 0, 1.5, 0], False),
        ([0, 0, 1.56, 1], True),
        ([2.39, 0, 0, 0], False),
        ([-2.39, -1, 0, 0], True),
    ],
)
def test_a_fall_or_leaving_the_track_ends_the_episode(state, ends):
    env = gymnasium.make(ID)
    env.reset(seed=0, options={"state": state})
    assert env.step(40)[2:4] == (ends, False)


def test_the_reward_is_one_less_the_problems_cost():
    problem = cartpole()
    env = rl.PlantEnv(problem)
    env.reset(seed=0, options={"state": [0.6, 0, 0.1, 0]})
    cost = (0.6 / 2.4) ** 2 + (1.5 * 0.1) ** 2 + (0.02 * 5) ** 2
    assert env.step(60)[1] == pytest.approx(1 - cost / Task(problem).worst)


def test_an_episode_is_cut_at_900_steps():
    env = rl.PlantEnv(tank())
    env.reset(seed=0)
    assert [env.step([24, 24])[3] for _ in range(900)] == [False] * 899 + [True]


def test_the_vectorised_form_is_native_and_matches_the_single_one():
    many, one = gymnasium.make_vec(ID, 1, preset="ini"), gymnasium.make(ID, preset="ini")
    assert isinstance(many, rl.PlantVectorEnv)
    assert (many.reset(seed=3)[0][0] == one.reset(seed=3)[0]).all()
    for action in (0, 80, 33):
        for batch, single in zip(many.step([action])[:4], one.step(action)[:4], strict=True):
            assert np.array_equal(batch[0], single)


def test_a_cart_that_has_ended_restarts_at_the_next_step():
    env = gymnasium.make_vec(ID, 2, max_episode_steps=2)
    env.reset(seed=0, options={"state": [[0, 0, 1.56, 1], [0, 0, 0, 0]]})
    assert env.step([40, 40])[2].tolist() == [True, False]
    seen, rewards, failed, late, _ = env.step([40, 40])
    assert seen in env.observation_space
    assert abs(seen[0, 2]) < 0.2
    assert rewards[0] == 0 < rewards[1]
    assert (failed.tolist(), late.tolist()) == ([False, False], [False, True])


def leaky():
    """A nonlinear plant with feedthrough, which rests away from zero."""
    return control.nlsys(
        lambda t, x, u, p: [0.5 * x[0] + 0.25 * u[0] * u[1]],
        lambda t, x, u, p: [x[0] ** 2 + u[0] - u[1]],
        states=1, inputs=2, outputs=1, dt=1,
    )  # fmt: skip


@pytest.mark.parametrize(
    "problem",
    [
        lambda: tank(input_delay=[2, 1]),
        lambda: quiet(PRESETS["ini"], input_delay=2),
        lambda: quiet(leaky(), operating_point=([1], [1, 2]), input_delay=[0, 1]),
    ],
    ids=["linear", "cart-pole", "feedthrough"],
)
def test_a_delayed_plant_moves_and_costs_as_in_the_simulator(problem):
    task, rng = Task(problem()), np.random.default_rng(0)
    problem, plant = task.problem, task.problem.plant
    d, noise = (0.02 * rng.normal(size=(12, n, 3)) for n in (plant.nd, plant.ny))
    law = Explicit(0.05 * rng.normal(size=(plant.nu, plant.ny + 1)), 0, [], [], [])
    run = simulate(problem.nonlinear or plant, law, Scenarios.of(d, noise))
    states = np.zeros((plant.nx, 3))
    for z, u, load in zip(run.z, run.u, d, strict=True):
        cost = problem.norms.per_scenario(z[None], u[None]) / task.worst
        assert task.cost(states, u, load) == pytest.approx(cost)
        states = task.advance(states, u, load)
    assert 0 < cost.min() <= cost.max() < 1


def test_starts_span_the_set_points_and_are_safe():
    task = Task(cartpole("ini"))
    usual, huge = (task.starts(np.random.default_rng(0), 2_000, reach) for reach in (1, 50))
    assert np.abs(usual[0]).max() > 1.8 * task.problem.reference_size[0]
    assert not task.failed(huge, np.zeros((1, 2_000))).any()


def started():
    env = rl.PlantEnv(cartpole())
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gymnasium.make(ID, preset="clasic"), "did you mean 'classic'"),
        (lambda: gymnasium.make_vec(ID, 2, render_mode="human"), "does not render"),
        (lambda: rl.PlantEnv("cartpole"), "expected a Problem"),
        (lambda: rl.PlantEnv(tank(u_limits=(0, None))), "both sides"),
        (lambda: rl.PlantEnv(cartpole(), reach=[1, 2]), "one number"),
        (lambda: rl.PlantEnv(cartpole()).step(0), "call reset"),
        (lambda: started().step(81), "from 0 to 80"),
        (lambda: started().step(0.5), "whole number"),
        (lambda: started().step([1, 2]), "each of 1 input"),
        (lambda: started().reset(options={"state": [0, 0]}), r"shape \(4,\)"),
        (lambda: started().reset(options={"low": 0}), "only option"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(youla.InputError, match=message):
        call()
