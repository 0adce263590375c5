"""The linear plant, with separate disturbance, performance and measured channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ren.explicit import Array
from youla.errors import InputError, PlantError
from youla.model.arguments import real_array

# Rows and columns of each matrix, by signal.
SHAPES = {
    "A": "xx", "B1": "xd", "B2": "xu",
    "C1": "zx", "D11": "zd", "D12": "zu",
    "C2": "yx", "D21": "yd", "D22": "yu",
}  # fmt: skip
# A pole this near the unit circle is treated as on it: it takes a million samples to show.
MARGINAL = 1e-6


@dataclass(frozen=True, eq=False, init=False)
class Plant:
    """A linear plant with disturbance d, input u, performance output z and measurement y::

        x⁺ = A  x + B1  d + B2  u        (ẋ where dt = 0)
        z  = C1 x + D11 d + D12 u
        y  = C2 x + D21 d + D22 u

    `dt` is the sample time, or 0 for continuous time. A D matrix that is left out is zero.
    `inputs`, `measured` and `performance` name the channels of u, y and z in plots and summaries.

    y is read before the new input acts, so D22 multiplies the previous sample's input.
    An initial state x0 starts the plant at `B0`·x0, which by default is x0 itself.
    """

    A: Array
    B1: Array
    B2: Array
    C1: Array
    D11: Array
    D12: Array
    C2: Array
    D21: Array
    D22: Array
    B0: Array
    dt: float | None
    inputs: tuple[str, ...]
    measured: tuple[str, ...]
    performance: tuple[str, ...]

    def __init__(
        self,
        A: Any,
        B1: Any,
        B2: Any,
        C1: Any,
        C2: Any,
        *,
        D11: Any = None,
        D12: Any = None,
        D21: Any = None,
        D22: Any = None,
        B0: Any = None,
        dt: float | None = None,
        inputs: Sequence[str] | None = None,
        measured: Sequence[str] | None = None,
        performance: Sequence[str] | None = None,
    ) -> None:
        given = dict(zip(SHAPES, (A, B1, B2, C1, D11, D12, C2, D21, D22), strict=True))
        matrices = {
            name: _matrix(value, name)
            for name, value in given.items()
            if value is not None or not name.startswith("D")
        }
        count = {
            "x": len(matrices["A"]),
            "d": matrices["B1"].shape[1],
            "u": matrices["B2"].shape[1],
            "z": len(matrices["C1"]),
            "y": len(matrices["C2"]),
        }
        if not all(count.values()):
            empty = next(signal for signal, size in count.items() if not size)
            raise PlantError(f"the plant's {empty} has no channels; it needs at least one")
        for name, signals in SHAPES.items():
            row, column = signals[0], signals[1]
            shape = (count[row], count[column])
            matrix = matrices.get(name, np.zeros(shape))
            if name.startswith("D") and matrix.size == 1 and not matrix.any():
                matrix = np.zeros(shape)
            if matrix.shape != shape:
                raise InputError(
                    f"{name} maps {column} to {row}, so it must have shape {shape}; "
                    f"found {matrix.shape}"
                )
            matrix.flags.writeable = False
            object.__setattr__(self, name, matrix)
        start = np.eye(count["x"]) if B0 is None else _matrix(B0, "B0")
        if len(start) != count["x"]:
            raise InputError(
                f"B0 must have a row for each of {count['x']} states; found {len(start)}"
            )
        start.flags.writeable = False
        object.__setattr__(self, "B0", start)
        object.__setattr__(self, "dt", None if dt is None else sample_time(dt, continuous=True))
        named = (
            ("inputs", "u", inputs),
            ("measured", "y", measured),
            ("performance", "z", performance),
        )
        for field, signal, names in named:
            if names is None:
                names = [f"{signal}[{i}]" for i in range(count[signal])]
            if isinstance(names, str) or len(names) != count[signal]:
                raise InputError(
                    f"{field} must be a list of {count[signal]} names; found {names!r}"
                )
            object.__setattr__(self, field, tuple(map(str, names)))

    @property
    def nx(self) -> int:
        return len(self.A)

    @property
    def nd(self) -> int:
        return self.B1.shape[1]

    @property
    def nu(self) -> int:
        return self.B2.shape[1]

    @property
    def nz(self) -> int:
        return len(self.C1)

    @property
    def ny(self) -> int:
        return len(self.C2)

    @property
    def radius(self) -> float:
        """The magnitude of the largest pole."""
        return float(np.abs(np.linalg.eigvals(self.A)).max())

    @property
    def stable(self) -> bool:
        """Whether this discrete-time plant settles by itself."""
        return self.radius < 1 - MARGINAL

    def project(self, left: Array, right: Array) -> "Plant":
        """Return the plant in the state `left @ x`, from which x is `right @ state`."""
        return replace(
            self,
            A=left @ self.A @ right,
            B1=left @ self.B1,
            B2=left @ self.B2,
            B0=left @ self.B0,
            C1=self.C1 @ right,
            C2=self.C2 @ right,
        )


def sample_time(dt: Any, *, continuous: bool = False) -> float:
    """Return a positive sample time, or 0 where that may stand for continuous time."""
    value = real_array(dt, "dt")
    if isinstance(dt, bool) or value.ndim or value < 0 or (value == 0 and not continuous):
        raise InputError(f"the sample time dt must be a positive number of seconds; found {dt!r}")
    return float(value)


def _matrix(value: Any, name: str) -> Array:
    matrix = real_array(value, name)
    if matrix.ndim > 2:
        raise InputError(f"{name} must be a matrix; found shape {matrix.shape}")
    # A flat list is one column of a B matrix, and one row of any other.
    return matrix[:, None] if matrix.ndim == 1 and name[0] == "B" else np.atleast_2d(matrix)
