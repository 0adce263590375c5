"""A supervisor's parts as they are stored, and the checks that they fit together.

The compiled steps check no index, so every shape is checked here.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from attacks.detection.detectors import STATISTICS, Thresholds
from attacks.detection.following import follower
from attacks.detection.isolation import Sifter
from attacks.detection.modes import Switch
from attacks.detection.observer import Model, Observer
from attacks.running import Parts
from ren.explicit import Array
from rl.critic import CriticRecord
from youla.errors import InputError
from youla.laws.controller import Controller
from youla.laws.files import Record, Whole
from youla.laws.records import ControllerRecord, ExplicitRecord, Vector

# The axes of each array: x the plant's states, s the observer's, f the sifter's; u, y and r the
# signals; z the curvature's factors and k its terms; p is x and u, and q is s and y.
_AXES: dict[Any, str] = {
    Model: "ss su ys zp z k3 xk",
    Observer: "sy yy uq uy xr x",
    Sifter: "ff fu yf ff y ff f y y y y ysy yyy yff y y y",
    Thresholds: "t t",
    Switch: "u u u u u -",
}
_STAGES = {
    "model": Model, "observer": Observer, "sifter": Sifter, "thresholds": Thresholds,
    "switch": Switch,
}  # fmt: skip


class ArrayRecord(Record):
    """The values in row order. An absent limit is the largest number that float32 holds."""

    shape: list[Whole]
    values: Vector

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(shape=list(np.shape(array)), values=np.ravel(array).astype(float).tolist())

    def build(self) -> Array:
        return np.reshape(self.values, self.shape)


class SupervisorRecord(Record):
    dt: float
    y_rest: Vector
    tracked: list[Whole]
    seed: Whole
    model: dict[str, ArrayRecord]
    observer: dict[str, ArrayRecord]
    sifter: dict[str, ArrayRecord]
    thresholds: dict[str, ArrayRecord]
    switch: dict[str, ArrayRecord]
    critic: CriticRecord
    trusted: ExplicitRecord
    fallback: ControllerRecord | None

    @classmethod
    def of(cls, parts: Parts, dt: float, y_rest: Array, seed: int) -> Self:
        stages: dict[str, Any] = {name: _stored(getattr(parts, name)) for name in _STAGES}
        return cls(
            dt=dt,
            y_rest=y_rest.tolist(),
            tracked=parts.tracked.tolist(),
            seed=seed,
            critic=CriticRecord.of(parts.critic),
            trusted=ExplicitRecord.of(parts.trusted),
            fallback=parts.fallback.record() if parts.fallback else None,
            **stages,
        )

    def build(self) -> Parts:
        """Return the parts. The fallback's certificate is checked again."""
        critic, ny, nr = self.critic.build(), len(self.y_rest), len(self.tracked)
        nx, nu = critic.network.nu, len(critic.u_rest)
        sizes = {"x": nx, "u": nu, "y": ny, "r": nr, "p": nx + nu, "3": 3, "t": len(STATISTICS)}
        model, observer, sifter, thresholds, switch = (
            _built(kind, getattr(self, name), sizes) for name, kind in _STAGES.items()
        )
        if not (
            sizes["q"] - ny == sizes["s"] >= nx
            and sizes["f"] >= nx + nu + ny
            and sizes["z"] >= nu
            and np.isin(model.factors, range(sizes["z"] + 1)).all()
            and set(self.tracked) <= set(range(ny))
            and (np.array(thresholds) > 0).all()
            and switch.dwell > 0
            and np.array_equal([switch.low, switch.high], critic.room)
        ):
            raise InputError("its observers, thresholds and limits do not fit together")
        trusted = self.trusted.build()
        fallback = Controller.from_content(self.fallback.model_dump()) if self.fallback else None
        for law in [trusted] + ([fallback.law] if fallback else []):
            follower(law, 1, ny, nr, nu)
        return Parts(
            model._replace(factors=model.factors.astype(np.int64)),
            observer,
            sifter,
            thresholds,
            switch._replace(dwell=int(switch.dwell)),
            critic,
            trusted,
            fallback,
            np.array(self.tracked, dtype=int),
        )


def _stored(stage: NamedTuple) -> dict[str, ArrayRecord]:
    return {name: ArrayRecord.of(array) for name, array in stage._asdict().items()}


def _built(kind: Any, stored: dict[str, ArrayRecord], sizes: dict[str, int]) -> Any:
    """Return a stage's arrays, and add to `sizes` the axes that are new."""
    if set(stored) != set(kind._fields):
        raise InputError(f"its {kind.__name__.lower()} needs the arrays {', '.join(kind._fields)}")
    arrays = [stored[name].build() for name in kind._fields]
    for name, array, letters in zip(kind._fields, arrays, _AXES[kind].split(), strict=True):
        axes = letters.strip("-")
        expected = tuple(sizes.setdefault(*axis) for axis in zip(axes, array.shape, strict=False))
        if array.ndim != len(axes) or array.shape != expected:
            raise InputError(f"its {kind.__name__.lower()}'s {name} has the wrong shape")
    return kind(*arrays)
