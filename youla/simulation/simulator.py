"""The closed-loop simulator. It runs many scenarios side by side."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ren.explicit import Array, Explicit
from ren.kernel import Program
from youla.laws.loop import EXACT, close_loop
from youla.model.margin import Corner
from youla.model.nonlinear import NonlinearPlant
from youla.model.plant import Plant


@dataclass(frozen=True, eq=False)
class Run:
    """The performance output, the commanded input, and the measured output without its noise."""

    z: Array
    u: Array
    y: Array


def simulate(
    plant: Plant | NonlinearPlant, law: Explicit, d: Array, noise: Array, corner: Corner = EXACT
) -> Run:
    """Run the loop from rest. All signals are deviations, of shape (time, channel, scenario)."""
    if isinstance(plant, Plant):
        outputs, _ = Program(close_loop(plant, law, corner)).run(np.concatenate([d, noise], axis=1))
        return Run(*np.split(outputs, [plant.nz, plant.nz + plant.nu], axis=1))

    program = Program(law)
    count = d.shape[2]
    run = Run(np.empty_like(noise), np.empty_like(d), np.empty_like(noise))
    x, state = np.tile(plant.x[:, None], count), None
    acting = rest = np.tile(plant.u[:, None], count)
    y_rest = plant.output(x, rest)
    on_its_way = deque([rest] * corner.delay)
    with np.errstate(all="ignore"):
        for t in range(len(d)):
            run.y[t] = plant.output(x, acting + d[t]) - y_rest
            run.u[t : t + 1], state = program.run((run.y[t] + noise[t])[None], state)
            on_its_way.append(rest + corner.gain * run.u[t])
            acting = on_its_way.popleft()
            run.z[t] = plant.output(x, acting + d[t]) - y_rest if plant.feedthrough else run.y[t]
            x = plant.advance(x, acting + d[t])
    return run
