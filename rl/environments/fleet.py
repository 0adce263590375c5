"""Many copies of a plant, each in an episode of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from rl.environments.task import Task


@dataclass(eq=False)
class Fleet:
    """`states` is (state, plant), and `ages` counts each plant's steps since its start.

    `loads` is what remains of the disturbance, (time, channel, plant). It is drawn for all plants
    at once, and runs on from one episode into the next.
    """

    task: Task
    rng: Generator
    states: Array
    ages: Array
    loads: Array

    @classmethod
    def start(cls, task: Task, rng: Generator, count: int, reach: float) -> "Fleet":
        loads = np.zeros((0, task.problem.plant.nd, count))
        return cls(task, rng, task.starts(rng, count, reach), np.zeros(count, int), loads)

    def restart(self, which: Array, states: Array) -> None:
        """Put the plants that `which` selects at `states`."""
        self.states[:, which], self.ages[which] = states, 0

    def step(self, u: Array) -> tuple[Array, Array]:
        """Apply the inputs for one sample. Return its costs, and which plants have failed."""
        task = self.task
        if not len(self.loads):
            self.loads = task.loads(self.rng, len(self.ages))
        d, self.loads = self.loads[0], self.loads[1:]
        with np.errstate(all="ignore"):
            costs = task.cost(self.states, u, d)
            self.states, self.ages = task.advance(self.states, u, d), self.ages + 1
            return costs, task.failed(self.states, d)
