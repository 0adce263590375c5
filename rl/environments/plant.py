"""Any problem as a Gymnasium environment, single or vectorised.

The observation is the plant's state, in the user's units. An action numbers one of 81 levels of
each input. The reward is 1 less the sample's cost as a share of the worst, so it lies in [0, 1].
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.random import Generator

from ren.explicit import Array
from rl.critic import LEVELS
from rl.environments.fleet import Fleet
from rl.environments.task import REACH, STEPS, Task
from youla.errors import InputError
from youla.model.arguments import real_array, sizes, whole_number
from youla.model.problem import Problem

# Gymnasium wants finite observations, also of a plant that has diverged.
_FAR = 1e30


class _Episodes:
    """What both environments do, on arrays of shape (plant, channel)."""

    def __init__(self, problem: Problem, count: int, most: int | None, reach: float) -> None:
        self.task, self.count = Task(problem), count
        self.most = np.inf if most is None else whole_number(most, "max_episode_steps", 1)
        if len(given := sizes(reach, "reach")) > 1:
            raise InputError(f"reach must be one number, which scales every start; found {reach}")
        self.reach, nx, nu = float(given[0]), problem.plant.nx, problem.plant.nu
        self.observations = spaces.Box(-_FAR, _FAR, (nx,), np.float64)
        self.actions: spaces.Space[Any] = (
            spaces.Discrete(LEVELS) if nu == 1 else spaces.MultiDiscrete([LEVELS] * nu)
        )
        self._fleet: Fleet | None = None
        self._ended = np.zeros(count, bool)

    def reset(self, rng: Generator, options: dict[str, Any] | None) -> Array:
        if unknown := set(options or ()) - {"state"}:
            raise InputError(f"reset's only option is 'state'; found {sorted(unknown)}")
        fleet, rest = Fleet.start(self.task, rng, self.count, self.reach), self.task.x_rest
        if options:
            state = real_array(options["state"], "the option state")
            if state.shape not in (rest.shape, fleet.states.T.shape):
                raise InputError(f"the option state needs shape {rest.shape}; found {state.shape}")
            fleet.states.T[:] = state - rest
        self._fleet, self._ended = fleet, np.zeros(self.count, bool)
        return self._observed(fleet)

    def step(self, actions: Any, restart: bool) -> tuple[Array, Array, Array, Array]:
        """With `restart`, a plant whose episode has ended spends this step on starting again."""
        if (fleet := self._fleet) is None:
            raise InputError("the environment has no episode yet; call reset before step")
        levels, nu = real_array(actions, "an action"), self.task.problem.plant.nu
        wrong = (levels != np.rint(levels).clip(0, LEVELS - 1)).any()
        if wrong or levels.size != self.count * nu or levels.shape[:1] != (self.count,):
            raise InputError(
                f"an action is a whole number from 0 to {LEVELS - 1} for each of {nu} input(s), in "
                f"each of {self.count} environment(s); found {actions!r:.80}"
            )
        u = self.task.inputs(2 * levels.reshape(self.count, nu).T / (LEVELS - 1) - 1)
        costs, failed = fleet.step(u)
        running = ~(self._ended & restart)
        if not running.all():
            fleet.restart(~running, self.task.starts(fleet.rng, int((~running).sum()), self.reach))
        failed, late = failed & running, fleet.ages >= self.most
        self._ended = failed | late
        return self._observed(fleet), (1 - costs) * running, failed, late

    def _observed(self, fleet: Fleet) -> Array:
        return np.nan_to_num(fleet.states.T + self.task.x_rest, nan=_FAR).clip(-_FAR, _FAR)


class PlantEnv(gymnasium.Env[Array, Any]):
    """Episodes of `problem`, under its disturbance, until an output leaves its `y_limits`.

    They are truncated at `max_episode_steps`, unless that is None. `reach` scales the random
    starts, and `reset(options={"state": x})` sets one.
    """

    def __init__(
        self, problem: Problem, max_episode_steps: int | None = STEPS, reach: float = REACH
    ) -> None:
        self.problem, self._episodes = problem, _Episodes(problem, 1, max_episode_steps, reach)
        self.observation_space = self._episodes.observations
        self.action_space = self._episodes.actions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self._episodes.reset(self.np_random, options)[0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        seen, rewards, failed, late = self._episodes.step([action], restart=False)
        return seen[0], float(rewards[0]), bool(failed[0]), bool(late[0]), {}


class PlantVectorEnv(VectorEnv[Array, Array, Array]):
    """`num_envs` of `PlantEnv`, stepped as arrays. One that has ended restarts at the next step."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012 (as in Gymnasium)

    def __init__(
        self,
        problem: Problem,
        num_envs: int,
        max_episode_steps: int | None = STEPS,
        reach: float = REACH,
    ) -> None:
        self.problem, self.num_envs = problem, whole_number(num_envs, "num_envs", 1)
        self._episodes = _Episodes(problem, self.num_envs, max_episode_steps, reach)
        self.single_observation_space = self._episodes.observations
        self.single_action_space = self._episodes.actions
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self._episodes.reset(self.np_random, options), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        return *self._episodes.step(actions, restart=True), {}
