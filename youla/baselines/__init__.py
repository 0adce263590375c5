"""The controllers that a design is compared with, each tuned on the same scenarios and margin.

To tune one alone, give it an `Objective`: `tune_mpc(Objective(problem, rng))`.
"""

from youla.baselines.baseline import Baseline
from youla.baselines.foresight import foresight_costs
from youla.baselines.lqg import tune_lqg, tune_observer_lqg
from youla.baselines.mpc_tuning import tune_mpc
from youla.baselines.objective import Objective
from youla.baselines.pid_tuning import tune_pid
from youla.baselines.suite import tune_all

__all__ = [
    "Baseline", "Objective", "foresight_costs", "tune_all", "tune_lqg", "tune_mpc",
    "tune_observer_lqg", "tune_pid",
]  # fmt: skip
