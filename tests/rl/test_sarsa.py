"""Training: that it learns what LQR knows, repeats itself, and resumes exactly."""

import control
import numpy as np
import pytest

import rl
import youla
from rl.environments.cartpole import cartpole
from rl.environments.fleet import Fleet
from rl.environments.task import Task
from rl.network import Network
from rl.sarsa.agent import Agent, Steps
from rl.sarsa.episodic import simulated_episode
from rl.sarsa.exploration import expected, explore
from youla.model.posing import pose


def lqr(problem):
    plant, (cost,) = problem.plant, problem.norms.terms
    weighted = cost.z[:, None] * plant.C1
    K = control.dlqr(plant.A, plant.B2, weighted.T @ weighted, np.diag(cost.u**2))[0]
    return lambda states: np.clip(-K @ states, *(end[:, None] for end in problem.room))


def trial(problem, law):
    """Return how many of 20 unseen starts hold for 900 steps, and their total cost."""
    fleet = Fleet.start(Task(problem), np.random.default_rng(99), 20, 0.5)
    costs, failed = np.transpose([fleet.step(law(fleet.states)) for _ in range(900)], (1, 0, 2))
    return (~failed.any(axis=0)).sum(), costs.sum()


@pytest.fixture(scope="module")
def problem():
    return cartpole("ini")


@pytest.fixture(scope="module")
def training(problem):
    return rl.train(problem, steps=3_600)


def test_the_greedy_policy_balances_nearly_as_well_as_lqr(problem, training):
    held, cost = trial(problem, training.critic.greedy)
    assert held == 20
    assert cost < 1.5 * trial(problem, lqr(problem))[1]


def test_health_tells_a_recovery_from_its_opposite(problem, training):
    states = Task(problem).starts(np.random.default_rng(1), 500)
    u = lqr(problem)(states)
    assert training.critic.health(states, u).mean() > 80
    assert training.critic.health(states, -0.8 * np.sign(u)).mean() < 25


def test_the_critic_is_small_and_survives_its_file(problem, training, tmp_path):
    assert np.count_nonzero(training.critic.network.weights) < 2_500
    training.critic.save(tmp_path / "critic.json")
    loaded = rl.load(tmp_path / "critic.json")
    assert np.array_equal(loaded.network.weights, training.critic.network.weights)


def test_the_curve_shows_learning(training, tmp_path):
    curve = training.curve
    assert curve.steps[:10].max() < 200
    assert curve.steps[-10:].min() == 900
    assert curve.costs[-10:].max() < curve.costs[:10].min() / 10
    assert (np.diff(curve.exploration) <= 0).all()
    figure = curve.plot(tmp_path / "curve.png")
    assert np.array_equal(figure.axes[0].lines[0].get_ydata(), curve.steps)
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_linear_plant_with_two_inputs_and_delay():
    problem = pose(**youla.catalogue.problem("quadruple-tank"), input_delay=[1, 0])
    critic = rl.train(problem, steps=2_700).critic
    assert trial(problem, critic.greedy)[1] < 1.5 * trial(problem, lqr(problem))[1]


def test_the_target_rates_the_action_that_was_taken_next():
    """Of two first actions, one leads to an action that fails. Q-learning would not blame it."""
    task = Task(pose(control.ss(0.5, 1, 1, 0, dt=1), initial_state=1, u_limits=(-1, 1)))
    chosen = []
    for side in (-1, 1):
        agent = Agent(task, np.random.default_rng(0), 8)
        # In state 1, the action −1 is free for ever and +1 fails.
        states, actions = np.array([[[0.0, 0, 1, 1]], [[side, -side, 1, -1]]])
        failed, following = np.array([0, 0, 1, 0]), np.array([[1.0, -1, 0, -1]])
        steps = Steps(states, actions, np.zeros(4), failed, np.ones((1, 4)), following)
        agent.remember(steps, 1.0)
        for _ in range(500):
            agent.update(16, 3e-3, grown=0)
        chosen.append(agent.critic().step(0)[0])
    assert chosen[0] > 0.5
    assert chosen[1] < -0.5


def test_an_interrupted_run_resumes_bit_for_bit(problem, tmp_path):
    def interrupt(stage, done):
        if done > 0.9:
            raise KeyboardInterrupt

    whole, path, reports = rl.train(problem, 1, steps=1_050), tmp_path / "run.npz", []
    with pytest.raises(KeyboardInterrupt):
        rl.train(problem, 1, interrupt, path, steps=1_050)
    resumed = rl.train(problem, 1, lambda stage, done: reports.append(done), path, steps=1_050)
    assert reports == [900 / 1_050, 1_000 / 1_050, 1]
    assert np.array_equal(resumed.critic.network.weights, whole.critic.network.weights)
    assert np.array_equal(resumed.curve.costs, whole.curve.costs)
    assert list(tmp_path.iterdir()) == [path]


def test_seeds_differ(problem):
    first, second = (rl.train(problem, seed, steps=2).critic.network for seed in (0, 1))
    assert not np.array_equal(first.weights, second.weights)


def test_a_checkpoint_of_another_run_is_refused_and_kept(problem, tmp_path):
    rl.train(problem, checkpoint=(path := tmp_path / "run.npz"), steps=2)
    saved = path.read_bytes()
    for call, difference in (
        (lambda: rl.train(problem, 1, checkpoint=path, steps=2), "seed"),
        (lambda: rl.train(problem, checkpoint=path, steps=3), "length"),
        (lambda: rl.train(cartpole(), checkpoint=path, steps=2), "problem"),
        (lambda: rl.EpisodeLearner(problem, checkpoint=path), "learner"),
    ):
        with pytest.raises(youla.FileError, match=f"another {difference}"):
            call()
    assert path.read_bytes() == saved


def test_a_damaged_checkpoint_is_refused(problem, tmp_path):
    rl.train(problem, checkpoint=(path := tmp_path / "run.npz"), steps=2)
    saved = path.read_bytes()
    with np.load(path) as file:
        arrays = dict(file)
    for damaged in (b"", saved[:-99], saved[:5_000] + bytes([saved[5_000] ^ 1]) + saved[5_001:]):
        path.write_bytes(damaged)
        with pytest.raises(youla.FileError, match="damaged"):
            rl.train(problem, checkpoint=path, steps=2)
    for peak, reason in ((np.array([{}]), "pickle"), (arrays["peak"][:1], "shape")):
        np.savez(path, **arrays | {"peak": peak})
        with pytest.raises(youla.FileError, match=reason):
            rl.train(problem, checkpoint=path, steps=2)


def learn_one(learner):
    rng = np.random.default_rng(len(learner.curve))
    learner.learn(simulated_episode(learner.task, learner.critic, learner.exploration, rng))


def test_one_episode_at_a_time_reaches_full_episodes(problem):
    learner = rl.EpisodeLearner(problem)
    while learner.streak < 2 and len(learner.curve) < 60:
        learn_one(learner)
    assert learner.curve.steps[0] < 200
    assert learner.curve.steps[-2:].tolist() == [900, 900]


def test_the_episode_learner_resumes_bit_for_bit(problem, tmp_path):
    whole = rl.EpisodeLearner(problem)
    for _ in range(3):
        learn_one(whole)
        learn_one(resumed := rl.EpisodeLearner(problem, checkpoint=tmp_path / "rig.npz"))
    assert np.array_equal(resumed.critic.network.weights, whole.critic.network.weights)
    assert np.array_equal(resumed.curve.steps, whole.curve.steps)


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        (rl.Episode(np.zeros((3, 4)), np.zeros((3, 1)), False), r"\(n \+ 1, 4\)"),
        (rl.Episode(np.zeros((1, 4)), np.zeros((0, 1)), True), "n >= 1"),
        (rl.Episode(np.full((3, 4), np.nan), np.zeros((2, 1)), False), "finite"),
        (rl.Episode(np.zeros((3, 4)), np.full((2, 1), 40), False), "outside u_limits"),
        ([], "rl.Episode"),
    ],
)
def test_a_bad_log_is_refused(problem, episode, message):
    learner = rl.EpisodeLearner(problem)
    with pytest.raises(youla.InputError, match=message):
        learner.learn(episode)
    assert len(learner.curve) == 0


def test_exploration_keeps_to_the_levels_and_has_the_expected_mean():
    best = np.array([[-3.0], [-0.8], [0.0], [1.0]])
    actions = explore(np.tile(best, 100_000), 0.5, np.random.default_rng(0))
    assert np.unique(actions) == pytest.approx(np.linspace(-1, 1, 81))
    assert actions.mean(axis=1) == pytest.approx(expected(best, 0.5)[:, 0], abs=5e-3)


def test_the_networks_gradient_and_explicit_form():
    rng = np.random.default_rng(0)
    network = Network(rng, 3, (5, 4), 2)
    network.memory[0] = rng.normal(size=network.memory.shape[1])
    x, slope = (rng.normal(size=(6, n)).astype(np.float32) for n in (3, 2))
    scale = np.array([1.0, 2.0, 4.0])
    critic = rl.Critic(network.explicit(scale, np.eye(2), np.ones(2)), [0], (-1, 1))
    outputs = network.forward(x)[-1]
    assert critic.coefficients((x * scale).T) == pytest.approx(outputs.T + 1, abs=1e-4)

    def loss(k, nudge):
        network.memory[0, k] += nudge
        value = (network.forward(x.astype(float))[-1] * slope).sum()
        network.memory[0, k] -= nudge
        return value

    numeric = [(loss(k, 1e-3) - loss(k, -1e-3)) / 2e-3 for k in range(network.memory.shape[1])]
    network.descend(network.forward(x), slope, 0.0, 1)
    # After one step, Adam's first moment is a tenth of the gradient.
    assert 10 * network.memory[1] == pytest.approx(numeric, rel=1e-3, abs=1e-3)
