"""Attacks that replace a signal with one of their own."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from attacks.models.attack import COMMAND, SENSOR, Attack, Stage, Tamper, Where, single
from ren.explicit import Array
from youla.errors import InputError


def takeover(
    point: str,
    size: ArrayLike,
    law: Callable[[int, Array], ArrayLike] | None = None,
    **where: Unpack[Where],
) -> Attack:
    """Replace the command with one that lies `size` from rest.

    With a `law`, it lies `size * law(age, command)` from rest. That is given the samples since the
    start, and the honest commands as deviations of shape (channel, scenario).
    """
    if law is not None and not callable(law):
        raise InputError(f"law must be a function law(age, command); found {law!r:.80}")
    return single("takeover", point, size, partial(_commanded, law), where)


def covert(point: str = SENSOR, **where: Unpack[Where]) -> Attack:
    """Replace every reading with that of a model which is driven by the real inputs.

    The controller then holds the model, and the plant is left to itself. The attacker reads the
    inputs, so a watermark comes back as it should: no detector can tell.
    """
    if where.get("channel") is not None:
        raise InputError("a covert attack forges all readings; leave channel out")
    return single("covert", point, None, _imitated, where)


def _commanded(law: Callable[[int, Array], ArrayLike] | None, stage: Stage) -> Tamper:
    size = stage.signed

    def tamper(age: int, signal: Array) -> Array:
        if law is None or not stage.acts(age):
            return size
        answer = law(age, signal)
        try:
            return size * np.broadcast_to(np.asarray(answer, float), signal.shape)
        except (TypeError, ValueError):
            raise InputError(
                f"the law of a takeover must return a number, or one for each {COMMAND}, of shape "
                f"{signal.shape}; found {answer!r:.80}"
            ) from None

    return tamper


def _imitated(stage: Stage) -> Tamper:
    """Follow the plant with a Kalman filter, and let that run on by itself during the attack."""
    problem = stage.batch.problem
    model, C, R = problem.model, problem.model.C2, np.diag(problem.noise**2)
    spread = model.B1 * problem.scales.d / 3
    Q = spread @ spread.T
    P = scipy.linalg.solve_discrete_are(model.A.T, C.T, Q + 1e-9 * Q.max() * np.eye(len(Q)), R)
    L = P @ C.T @ np.linalg.inv(C @ P @ C.T + R)
    noise = problem.noise[:, None] * stage.random(stage.rng.standard_normal)
    x = np.zeros((model.nx, noise.shape[2]))

    def tamper(age: int, signal: Array) -> Array:
        nonlocal x
        x = model.A @ x + model.B2 @ stage.batch.applied
        if stage.acts(age):
            return C @ x + noise[age]
        x = x + L @ (signal - C @ x)
        return signal

    return tamper
