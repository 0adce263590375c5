"""How quickly and how reliably SARSA trains a critic, and how well its health ranks commands.

    python benchmarks/sarsa.py [--seeds 10] [--first-seed 100]

A greedy policy is tested on 100 unseen starts for 900 steps, under the problem's disturbance and
sensor noise. It sees the state through a Kalman filter that is right at the start. The yardstick,
which training never sees, is clipped LQR on the same cost and filter.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from harness import head, mark, row

import rl
from attacks.problems import guarded
from rl.environments.fleet import Fleet
from rl.environments.task import REACH, STEPS, Task
from rl.sarsa.episodic import simulated_episode
from youla import catalogue
from youla.model.posing import pose
from youla.synthesis.threads import one_thread

STARTS, TEST_SEED = 100, 2**32
MODEL_ERROR = 2e-3  # in one sample, as a share of each state's size
STREAK, MOST_EPISODES = 5, 125
LARGE, RECOVERY = 1.5, 60  # the reach of large starts, and the samples that count as recovering


def gain(A, B, Q, R):
    X = scipy.linalg.solve_discrete_are(A, B, Q, R)
    return np.linalg.solve(R + B.T @ X @ B, B.T @ X)


def lqr(problem):
    plant, (cost,) = problem.plant, problem.norms.terms
    weighted = cost.z[:, None] * plant.C1
    K = gain(plant.A, plant.B2, weighted.T @ weighted, np.diag(cost.u**2)) @ plant.A
    return lambda states: np.clip(-K @ states, *(end[:, None] for end in problem.room))


def kalman(task):
    problem, plant = task.problem, task.problem.plant
    load = plant.B1 * problem.disturbance.size(plant.nd) / 3
    Q = load @ load.T + np.diag((MODEL_ERROR * task.scale) ** 2)
    return gain(plant.A.T, plant.C2.T, Q, np.diag(problem.noise**2)).T


@dataclass
class Trial:
    held: np.ndarray
    costs: np.ndarray
    estimates: np.ndarray
    u: np.ndarray


def trial(task, law, reach=REACH, seed=TEST_SEED):
    problem, plant, rng = task.problem, task.problem.plant, np.random.default_rng(seed)
    fleet, L = Fleet.start(task, rng, STARTS, reach), kalman(task)
    predicted, held, costs, estimates, inputs = fleet.states, np.ones(STARTS, bool), 0, [], []
    for noise in problem.noise[:, None] * rng.standard_normal((STEPS, plant.ny, STARTS)):
        x = predicted + L @ (plant.C2 @ (fleet.states - predicted) + noise)
        u = law(x)
        cost, failed = fleet.step(u)
        predicted, held, costs = plant.A @ x + plant.B2 @ u, held & ~failed, costs + cost
        estimates.append(x)
        inputs.append(u)
    return Trial(held, costs, np.array(estimates), np.array(inputs))


def health(task, critic, healthy):
    """LQR's mean health while recovering and at rest, then at rest with its commands spoilt."""
    states, u = (signal[..., healthy.held] for signal in (healthy.estimates, healthy.u))
    limit, rng = task.problem.room[1][:, None], np.random.default_rng(TEST_SEED)
    rest = slice(-RECOVERY, None)
    cases = [
        (states[:RECOVERY], u[:RECOVERY]),
        (states[rest], u[rest]),
        (states[rest], u[rest] + 0.3 * limit * rng.standard_normal(u[rest].shape)),
        (states[rest], u[rest] + 0.8 * limit),
    ]
    return [critic.health(np.hstack(x), np.hstack(command)) for x, command in cases]


def span(values, style):
    return f"{np.median(values):{style}} ({min(values):{style}}–{max(values):{style}})"


def in_parallel(name, task, seeds):
    """Print a row of the first table, and return one of the second."""
    usual, large = (trial(task, lqr(task.problem), reach) for reach in (REACH, LARGE))
    seconds, held, ratios, recovered, scores = [], 0, [], [], []
    for seed in seeds:
        start = time.process_time()
        critic = rl.train(task.problem, seed).critic
        seconds.append(time.process_time() - start)
        greedy = trial(task, critic.greedy)
        held += greedy.held.all()
        ratios.append(greedy.costs.mean() / usual.costs.mean())
        recovered.append(trial(task, critic.greedy, LARGE).held.sum())
        scores.append(health(task, critic, large))
    row(
        name,
        f"{span(seconds, '.0f')} {mark(max(seconds) < 60)}",
        f"{held} of {len(seeds)} {mark(held == len(seeds))}",
        span(ratios, ".2f"),
        f"{span(recovered, '.0f')}; LQR {large.held.sum()}",
    )
    pooled = np.concatenate([np.array(one) for one in scores], axis=1)
    return [name, *(f"{case.mean():.0f} ± {case.std():.0f}" for case in pooled)]


def one_at_a_time(task, seed):
    """Return the episodes until a streak of full ones, and until the greedy policy passes too."""
    learner, rng = rl.EpisodeLearner(task.problem, seed), np.random.default_rng([seed, 1])
    steady = np.inf
    for count in range(1, MOST_EPISODES + 1):
        learner.learn(simulated_episode(task, learner.critic, learner.exploration, rng))
        if learner.streak >= STREAK:
            steady = min(steady, count)
            # New starts each time, so that no set of them is fitted by trying again.
            if trial(task, learner.critic.greedy, seed=[TEST_SEED, count]).held.all():
                return steady, count
    return steady, np.inf


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=10, help="for each cart-pole")
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    poles = {name: Task(guarded(name)) for name in ("cartpole", "cartpole-ini")}

    head(
        "Many plants at once: median (range) over the training seeds",
        "problem",
        "CPU seconds (< 60)",
        f"seeds that hold all {STARTS} starts",
        "cost over LQR's",
        f"large starts held, of {STARTS}",
    )
    rows = [in_parallel(name, task, seeds) for name, task in poles.items()]
    tank = Task(pose(**catalogue.problem("quadruple-tank")))
    rows.append(in_parallel("quadruple-tank", tank, seeds[:2]))

    head(
        "Health of LQR's commands: mean ± standard deviation over samples and seeds",
        "problem",
        "recovering from a large start",
        "settled",
        "plus noise of 0.3 × the limit",
        "plus 0.8 × the limit",
    )
    for cells in rows:
        row(*cells)

    head(
        "One episode at a time: median (range) of the episodes needed",
        "problem",
        f"{STREAK} full episodes in a row",
        f"and the greedy policy holds all {STARTS} starts",
        f"seeds within {MOST_EPISODES}",
    )
    for name, task in poles.items():
        steady, passed = np.transpose([one_at_a_time(task, seed) for seed in seeds])
        within = np.isfinite(passed).sum()
        verdict = f"{within} of {len(seeds)} {mark(within == len(seeds))}"
        row(name, span(steady, ".0f"), span(passed, ".0f"), verdict)
    print(f"\n{time.process_time() / 60:.1f} CPU minutes")


if __name__ == "__main__":
    with one_thread():
        main()
