"""Tuning every baseline for one problem."""

from collections.abc import Callable

from numpy.random import Generator
from threadpoolctl import threadpool_limits

from youla.baselines.baseline import Baseline
from youla.baselines.lqg import LQG, OBSERVER, as_baseline, tune_lqg, tuned_observers
from youla.baselines.mpc_tuning import MPC, tune_mpc
from youla.baselines.objective import Objective
from youla.baselines.pid_tuning import PID, tune_pid
from youla.model.problem import Problem

NAMES = (PID, LQG, OBSERVER, MPC)


def tune_all(
    problem: Problem, rng: Generator, progress: Callable[[str, float], None] | None = None
) -> dict[str, Baseline]:
    """Return PID, LQG, LQG with a disturbance observer, and MPC, by name.

    `progress` is called with the name of the current stage, and the share of the work that is done.
    """
    progress = progress or (lambda stage, done: None)
    # Small matrices are several times faster without a thread pool.
    with threadpool_limits(1, user_api="blas"):
        progress(f"tuning {PID}", 0.0)
        objective = Objective(problem, rng)
        pid = tune_pid(objective, rng)
        progress(f"tuning {LQG}", 0.35)
        lqg = tune_lqg(objective)
        progress(f"tuning {OBSERVER}", 0.4)
        observers = tuned_observers(objective)
        progress(f"tuning {MPC}", 0.6)
        mpc = tune_mpc(objective, observers)
    tuned = pid, lqg, as_baseline(OBSERVER, objective, observers), mpc
    return {baseline.name: baseline for baseline in tuned}
