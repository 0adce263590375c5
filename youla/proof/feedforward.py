"""The part of a tracking law that no measurement reaches, and the check that it settles.

That part is a governor. It is the same in two runs with the same start and the same reference, so
the loop's proof leaves it out. It runs a network around a model that may be unstable, and does not
contract. So the network acts only through *gates*, which *timers* shut once the reference stays as
it is. What is left then has no neuron in any loop, and forgets its start if its linear part does.
"""

import numpy as np

from ren.explicit import Array, Explicit
from youla.laws.circuit import Circuit

# A change of the reference by these multiples of its size fully winds each of the two timers.
_NOTICED, _LONGEST = 1e-6, 1e3


def gated(circuit: Circuit, v: Array, most: Array, r: Array, size: Array, samples: int) -> Array:
    """Return `v` within a limit of `most` or more, which falls to zero once `r` stays as it is.

    That takes `samples`, or a tenth of them for each `size` that `r` has moved, if that is longer.
    """
    before = circuit.states(len(r))
    change = circuit.neurons(r - before, 0, np.inf) - circuit.neurons(r - before, -np.inf, 0)
    circuit.update(before, r)
    moved, timers = (1 / size)[None] @ change, circuit.states(2)
    ticks = circuit.constant(np.array([1, 10 / _LONGEST]) / samples)
    left = circuit.neurons(timers - ticks + np.vstack([moved / _NOTICED, moved / _LONGEST]), 0, 1)
    circuit.update(timers, left)
    v, reach = circuit.neurons(v), np.outer(most, [1, _LONGEST]) @ left
    above, below = circuit.neurons(v - reach, 0, np.inf), circuit.neurons(v + reach, -np.inf, 0)
    return circuit.neurons(v - above - below)


def feedback_part(law: Explicit, readings: int) -> tuple[Explicit, Array]:
    """Return the law without its reference and its governor, and the columns that it keeps."""
    if law.nu == readings:
        return law, np.arange(law.weights.shape[1])
    kept = _downstream(law, readings)
    kept[law.columns["1"]] = True
    states, neurons = kept[law.columns["x"]], kept[law.columns["w"]]
    weights = law.weights[np.concatenate([neurons, states, np.ones(law.ny, bool)])][:, kept]
    part = Explicit(
        weights, int(states.sum()), *(a[neurons] for a in (law.low, law.high, law.tanh))
    )
    return part, np.flatnonzero(kept)


def governor_settles(law: Explicit, readings: int) -> bool:
    """Whether what no reading reaches is bounded if the reference is, and settles if it stays."""
    if law.nu == readings:
        return True
    inside, sources = ~_downstream(law, readings), _sources(law)
    first = law.nx + law.nu + 1
    cut = sources * inside[:, None]
    for gate in (np.flatnonzero(inside[first:]) + first).tolist():
        timers = _timers_of(law, sources, gate)
        if timers and all(_runs_out(law, sources, timer, readings) for timer in timers):
            cut[[gate, *timers]] = 0
    nonlinear = np.append(np.zeros(first, bool), law.tanh | np.isfinite([law.low, law.high]).any(0))
    if (_paths(cut != 0).diagonal() & nonlinear).any():
        return False
    # With the nonlinear neurons as inputs, what remains is linear.
    cut[nonlinear] = 0
    signals = np.eye(len(cut), law.nx)
    for neuron in range(first, len(cut)):
        signals[neuron] = cut[neuron] @ signals
    power = cut[: law.nx] @ signals
    for _ in range(30):
        size = np.abs(power).sum(axis=1).max()
        if not 0.5 <= size < 1e100:
            return bool(size < 0.5)
        power = power @ power
    return False


def _sources(law: Explicit) -> Array:
    """Return, for each column [x, u, 1, w], the row of weights that computes it."""
    given = np.zeros((law.nu + 1, law.weights.shape[1]))
    return np.vstack([law.weights[law.rows["x"]], given, law.weights[law.rows["v"]]])


def _downstream(law: Explicit, readings: int) -> Array:
    """Mark the columns that a reading, or the applied input, can affect."""
    reads = _sources(law) != 0
    marked = np.zeros(len(reads), dtype=bool)
    marked[: law.ny] = marked[law.nx : law.nx + readings] = marked[len(reads) - law.ny :] = True
    while (new := reads[:, marked].any(axis=1) & ~marked).any():
        marked |= new
    return marked


def _paths(edges: Array) -> Array:
    paths = edges.astype(np.float32)
    for _ in range(len(edges).bit_length()):
        paths = np.minimum(paths + paths @ paths, 1)
    return paths > 0


def _clips(law: Explicit, column: int) -> tuple[float, float] | None:
    neuron = column - (law.nx + law.nu + 1)
    return (law.low[neuron], law.high[neuron]) if neuron >= 0 and not law.tanh[neuron] else None


def _terms(row: Array) -> dict[int, float]:
    return {int(column): float(row[column]) for column in np.flatnonzero(row)}


def _timers_of(law: Explicit, sources: Array, gate: int) -> list[int]:
    """Return the columns s, if `gate` is v − max(v − c·s, 0) − min(v + c·s, 0): within ±c·s."""
    terms = _terms(sources[gate])
    if list(terms.values()) != [1, -1, -1]:
        return []
    v, above, below = terms
    ranges = [_clips(law, column) for column in (gate, above, below)]
    over, under = _terms(sources[above]), _terms(sources[below])
    if ranges != [(-np.inf, np.inf), (0, np.inf), (-np.inf, 0)] or over.pop(v, 0) != 1:
        return []
    return list(over) if under == {v: 1} | {s: -c for s, c in over.items()} else []


def _runs_out(law: Explicit, sources: Array, timer: int, readings: int) -> bool:
    """Whether `timer` is bounded, and counts down to zero while the reference is constant."""
    limits, terms = _clips(law, timer), _terms(sources[timer])
    if limits != (0, 1) or not terms.pop(law.nx + law.nu, 0) < -1e-9:
        return False
    own = [k for k in terms if k < law.nx and _terms(sources[k]) == {timer: 1}]
    if len(own) != 1 or terms.pop(own[0]) != 1:
        return False
    references = range(law.nx + readings, law.nx + law.nu)
    for column in terms:
        change = _terms(sources[column])
        if _clips(law, column) not in ((0, np.inf), (-np.inf, 0)) or list(change.values()) != [
            -1,
            1,
        ]:
            return False
        before, now = change
        if not (before < law.nx and now in references and _terms(sources[before]) == {now: 1}):
            return False
    return True
