"""The observer of normal operation: a Kalman filter of fixed gain, whose residuals are watched."""

from typing import NamedTuple

import numpy as np

from attacks.detection.algebra import assign, clip, compiled, dot
from ren.explicit import Array

SETTLING = 8  # samples for which the residuals of an observer that has started again are muted


class Model(NamedTuple):
    """s⁺ = A s + B u + weights·φ and y = C s, where s is the plant's x and then its disturbance's.

    φ is the plant's curvature. Each of its terms is a product of three `factors`, which number the
    entries of [z, 1]. z = `reads`·[x; acting input] is clipped to ±`reach`, and ends in the inputs.
    """

    A: Array
    B: Array
    C: Array
    reads: Array
    reach: Array
    factors: Array
    weights: Array


class Observer(NamedTuple):
    """s += `gain`·e for the residual e, and `whiten`·e has unit variance.

    The force that acted beside the applied input is estimated as `force`·[s; e], and each row of
    `along` is the direction in which one moves the whitened residual. A reference r is met in the
    state `target`·r, and normal operation stays within ±`envelope` of that.
    """

    gain: Array
    whiten: Array
    force: Array
    along: Array
    target: Array
    envelope: Array


class Observed(NamedTuple):
    """`signature` is the residual that would be added if the watermark never reached the readings.

    `ghost` is the state behind it. `deviation` is x less its target, and `activity` its size in
    envelopes. The last two are scratch.
    """

    state: Array
    ghost: Array
    residual: Array
    signature: Array
    force: Array
    deviation: Array
    activity: Array
    work: Array
    z: Array


def at_rest(model: Model, count: int) -> Observed:
    (ny, size), nu, nx = model.C.shape, model.B.shape[1], len(model.weights)
    each = (np.zeros((count, n)) for n in (size, size, ny, ny, nu, nx))
    scratch = np.zeros((3, size + ny)), np.ones(len(model.reach) + 1)
    return Observed(*each, np.zeros(count), *scratch)  # type: ignore[call-arg]


@compiled
def read_factors(model: Model, x: Array, u: Array, force: Array, z: Array) -> None:
    nx = len(model.weights)
    for i in range(len(model.reach)):
        total = dot(model.reads[i, :nx], x)
        for k in range(len(u)):
            total += model.reads[i, nx + k] * (u[k] + force[k])
        z[i] = clip(total, -model.reach[i], model.reach[i])


@compiled
def add_curvature(model: Model, z: Array, x: Array) -> None:
    for k in range(len(model.factors)):
        term = z[model.factors[k, 0]] * z[model.factors[k, 1]] * z[model.factors[k, 2]]
        for i in range(len(model.weights)):
            x[i] += model.weights[i, k] * term


@compiled
def advance(A: Array, B: Array, state: Array, u: Array, work: Array) -> None:
    for i in range(len(state)):
        work[i] = dot(A[i], state) + dot(B[i], u)
    assign(state, work, len(state))


@compiled
def predict(model: Model, state: Array, u: Array, force: Array, work: Array, z: Array) -> None:
    read_factors(model, state, u, force, z)
    advance(model.A, model.B, state, u, work)
    add_curvature(model, z, state)


@compiled
def correct(C: Array, gain: Array, whiten: Array, y: Array, s: Array, e: Array, out: Array) -> None:
    """Update the state `s` with `y`. The residual is left in `e`, and whitened in `out`."""
    for j in range(len(C)):
        e[j] = y[j] - dot(C[j], s)
    for i in range(len(s)):
        s[i] += dot(gain[i], e)
    for j in range(len(C)):
        out[j] = dot(whiten[j], e)


@compiled
def observe(
    model: Model,
    observer: Observer,
    memory: Observed,
    y: Array,
    reference: Array,
    applied: Array,
    watermark: Array,  # the part of `applied` that it was
    sifted: Array,  # the estimate that does not rest on a suspect reading
    doubted: Array,  # whether there is such a reading
    settling: Array,  # counts down from SETTLING, at which the observer starts from `sifted`
) -> None:
    C, size, nx = model.C, len(model.A), len(model.weights)
    work, e, silence = memory.work[0], memory.work[1], memory.work[2]
    for s in range(len(y)):
        state, ghost, force = memory.state[s], memory.ghost[s], memory.force[s]
        advance(model.A, model.B, ghost, watermark[s], work)
        correct(C, observer.gain, observer.whiten, silence, ghost, e, memory.signature[s])
        if settling[s] == SETTLING:
            assign(state, sifted[s], nx)
            assign(force, force, 0)
        else:
            predict(model, state, applied[s], force, work, memory.z)
            correct(C, observer.gain, observer.whiten, y[s], state, e, memory.residual[s])
            for i in range(len(force)):
                force[i] = dot(observer.force[i, :size], state) + dot(observer.force[i, size:], e)
        if settling[s]:
            assign(memory.residual[s], e, 0)
            assign(memory.signature[s], e, 0)
        best, activity = sifted[s] if doubted[s] else state, 0.0
        for i in range(nx):
            memory.deviation[s, i] = best[i] - dot(observer.target[i], reference[s])
            activity = max(activity, abs(memory.deviation[s, i]) / observer.envelope[i])
        memory.activity[s] = activity
