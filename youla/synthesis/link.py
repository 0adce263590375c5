"""The closed loop's signals as affine functions of the readout, for one pattern of saturation."""

from dataclasses import dataclass

import numpy as np
import scipy.signal

from ren.explicit import Array
from ren.kernel import Program
from youla.convex import Link
from youla.laws.loop import close_loop, first_state, limiters, tapped
from youla.model.problem import Problem
from youla.model.scenarios import Scenarios
from youla.synthesis.draft import Draft
from youla.synthesis.wiring import washout


@dataclass(frozen=True, eq=False)
class Linearised:
    """Links from a step in the whitened readout to signals of shape (scenario · time, channel).

    `v` is what each limit clips: any moves, and then the command. The links are exact while it
    stays within `floor` and `ceiling`, that is while no sample enters or leaves saturation.
    """

    links: dict[str, Link]
    floor: Array
    ceiling: Array


def linearise(
    problem: Problem, draft: Draft, scenarios: Scenarios, outputs: str, clipped: bool = True
) -> Linearised:
    """Link u, v and the `outputs`, among z and y. Unless `clipped`, the limits are left out."""
    model, wired = problem.model, draft.wired
    law, m = wired.law, model.nu
    limits = np.arange(law.nv - limiters(law), law.nv)
    low, high = law.low[limits], law.high[limits]
    if not clipped:
        wired = wired.without_limits()
    loop = close_loop(model, wired.law)
    taps = np.vstack([loop.weights[loop.rows["y"]], loop.weights[limits + model.ny]])
    x0 = first_state(loop, model, scenarios.x0)
    signals = Program(tapped(loop, taps)).run(scenarios.inputs, x0)[0]
    signals[:, : model.nz] = problem.errors(signals[:, : model.nz], scenarios.r)[0]
    sizes = np.cumsum([model.nz, m, model.ny])
    now = dict(zip("zuyv", np.split(signals.transpose(2, 0, 1), sizes, axis=2), strict=True))
    below, above = (now["v"] < low) & clipped, (now["v"] > high) & clipped
    free = ~(below | above)

    features = wired.record(problem.model, wired.features, scenarios)
    if rate := washout(problem):
        features = scipy.signal.lfilter([1, -1], [1, rate - 1], features, axis=0)
    count, K, width = scenarios.count, wired.K, m * len(draft.whitening)
    Phi = {name: np.empty((*now[name].shape, width)) for name in (*outputs, "v")}
    Phi["u"] = Phi["v"] if free.all() and len(limits) == m else np.empty((*now["u"].shape, width))
    gap, u = np.zeros((count, model.nx, width)), np.zeros((count, m, width))
    for t in range(scenarios.length):
        added = np.einsum(
            "ij,sk->sijk", np.diag(draft.bound.size), features[t].T @ draft.whitening.T
        )
        v = added.reshape(count, m, width) - K @ gap
        if len(limits) > m:
            Phi["v"][:, t, :m] = v - u
            v = u + (v - u) * free[:, t, :m, None]
        Phi["v"][:, t, -m:] = v
        u = Phi["u"][:, t] = v * free[:, t, -m:, None]
        if "z" in Phi:
            Phi["z"][:, t] = model.C1 @ gap + model.D12 @ u
        if "y" in Phi:
            Phi["y"][:, t] = model.C2 @ gap
        gap = model.A @ gap + model.B2 @ u

    def flat(array: Array) -> Array:
        return array.reshape(-1, *array.shape[2:])

    return Linearised(
        {name: Link(flat(now[name]), flat(Phi[name])) for name in Phi},
        floor=flat(np.where(above, high, np.where(below, -np.inf, low))),
        ceiling=flat(np.where(below, low, np.where(above, np.inf, high))),
    )


def stepped(draft: Draft, step: Array) -> Draft:
    """Return the law after a step in the whitened readout."""
    size = draft.bound.size[:, None]
    return draft.with_readout(
        draft.wired.theta + size * step.reshape(len(size), -1) @ draft.whitening
    )
