"""The supervisor: it stands between a controller and the actuator, in the user's units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from attacks.detection.detectors import DETECTORS
from attacks.detection.modes import MODES
from attacks.records import SupervisorRecord
from attacks.running import Parts, Running
from ren.explicit import Array
from youla.errors import InputError
from youla.laws import files
from youla.laws.writing import StrPath
from youla.model.arguments import real_array
from youla.model.plant import sample_time

KIND = "supervisor"


@dataclass(frozen=True, eq=False)
class Decision:
    """What the supervisor makes of one sample.

    `u` is the input to apply, and `health` the command's, from 0 to 100. `mode` is "nominal",
    "corrective" or "stopped". Each of the `scores` is 1 at its detector's alarm. `suspects` numbers
    the readings that are isolated.
    """

    u: Array
    health: float
    alarm: bool
    mode: str
    scores: dict[str, float]
    suspects: tuple[int, ...]


class Supervisor:
    """Watches a loop, and hands it to a corrective controller while it is attacked.

    `attacks.build.build` makes one. `seed` starts the watermark: whoever knows it can forge that.
    """

    detectors = DETECTORS

    def __init__(self, parts: Parts, dt: float, y_rest: Array, seed: int) -> None:
        self.parts, self.dt, self.y_rest, self.seed = parts, sample_time(dt), y_rest, seed
        self.critic, self.fallback = parts.critic, parts.fallback
        self.u_rest, self.u_limits = parts.critic.u_rest, parts.critic.u_limits
        self.tracked = tuple(parts.tracked.tolist())
        self.reset()

    def reset(self, y: Any = None, u: Any = None) -> None:
        """Forget everything, and return to the nominal mode. Nothing else ends a stop.

        Give it the same `y` and `u` as the nominal controller's own `reset`, if any.
        """
        running = self.start_batch(1)
        if y is not None or u is not None:
            dy, du = (
                0 * rest if value is None else _column(real_array(value, name), rest, name)[:, 0]
                for value, rest, name in ((y, self.y_rest, "y"), (u, self.u_rest, "u"))
            )
            running.take_over(dy, du)
        self._running = running

    def step(self, y: Any, command: Any, reference: Any = None) -> Decision:
        """Take this sample's measurement and the nominal controller's command, and decide.

        None, NaN or an impossible value, for a whole signal or one channel, raises the alarm and
        is passed over. A reference that is left out stays as it was. A wrong shape raises
        `InputError`, and leaves the state as it was.
        """
        decided = self._running.step(
            _column(y, self.y_rest, "y"),
            _column(command, self.u_rest, "command"),
            _column(reference, self.y_rest[self.parts.tracked], "reference"),
        )
        return Decision(
            np.clip(decided.u[:, 0] + self.u_rest, *self.u_limits),
            float(decided.health[0]),
            bool(decided.alarm[0]),
            MODES[decided.mode[0]],
            dict(zip(DETECTORS, decided.scores[:, 0].tolist(), strict=True)),
            tuple(np.flatnonzero(self._running.suspects).tolist()),
        )

    def start_batch(
        self,
        count: int,
        *,
        detector: str | None = "fused",
        corrective: Any = None,
        seed: int | None = None,
    ) -> Running:
        """Return `count` supervisors at rest, each with a watermark of its own.

        `detector` drives the modes; None only watches. `corrective` stands in for the fallback: an
        explicit law, or an object with a batched `step(y, r, applied)`. `seed` replaces the
        watermark's.
        """
        return Running(self.parts, count, detector, corrective, self.seed if seed is None else seed)

    def save(self, path: StrPath) -> None:
        """Write the supervisor, but not its state, for `attacks.load`."""
        files.save(path, KIND, SupervisorRecord.of(self.parts, self.dt, self.y_rest, self.seed))

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        """Rebuild what `save` wrote, and check the fallback's certificate."""
        record = SupervisorRecord.model_validate(content)
        return cls(record.build(), record.dt, np.array(record.y_rest), record.seed)

    def __repr__(self) -> str:
        return (
            f"<Supervisor of {len(self.y_rest)} reading(s) and {len(self.u_rest)} input(s); "
            f"dt = {self.dt:g}, corrected by {self.fallback or 'the SARSA policy'}>"
        )


def _column(value: Any, rest: Array, name: str) -> Array:
    """Return a signal as a deviation of shape (channel, 1), with NaN where it is missing."""
    if value is None:
        return np.full((len(rest), 1), np.nan)
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be real numbers or None; found {value!r:.80}") from None
    if array.ndim > 1 or array.size != len(rest):
        raise InputError(f"{name} must have shape ({len(rest)},); found shape {array.shape}")
    return (array - rest)[:, None]
