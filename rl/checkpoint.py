"""Checkpoints: named arrays and a generator's state, in one .npz file that holds no code."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from youla.errors import FileError
from youla.laws.writing import StrPath, write_atomically

_FORMAT = "youla-checkpoint-1"
_CURE = "Delete it to start again, or name another file"


class Checkpoint:
    """The file at `path`, for the one run that `identity` describes. None keeps no file."""

    def __init__(self, path: StrPath | None, **identity: Any) -> None:
        self.path, self.identity = path, identity

    def write(self, rng: Generator, arrays: Mapping[str, Any]) -> None:
        """Replace the file, atomically."""
        if self.path is None:
            return
        header = {"format": _FORMAT, "identity": self.identity, "rng": rng.bit_generator.state}
        data = io.BytesIO()
        np.savez(data, allow_pickle=False, header=json.dumps(header), **arrays)
        write_atomically(self.path, data.getvalue())

    def read(self, rng: Generator, like: Mapping[str, Any]) -> dict[str, Array] | None:
        """Return the arrays and restore `rng`; or return None where there is no file yet.

        Each array must be as in `like`, except for the length of one that is empty there.
        """
        if self.path is None or not Path(self.path).exists():
            return None
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(Path(self.path).read_bytes())) as file:
                header = json.loads(str(file["header"]))
                self._require_same_run(header)
                arrays = {name: _like(file[name], np.asarray(like[name])) for name in like}
            rng.bit_generator.state = header["rng"]
        except OSError as error:
            raise FileError(f"cannot read {self.path}: {error.strerror}. {_CURE}") from error
        except (BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise FileError(
                f"cannot resume from {self.path}: it is damaged, or is not a checkpoint ({error}). "
                f"{_CURE}"
            ) from None
        return arrays

    def _require_same_run(self, header: dict[str, Any]) -> None:
        if header["format"] != _FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        for name, wanted in self.identity.items():
            if (found := header["identity"][name]) != wanted:
                raise FileError(
                    f"cannot resume from {self.path}: it belongs to a run with another {name} "
                    f"({found}, not {wanted}). {_CURE}"
                )


def _like(found: Array, wanted: Array) -> Array:
    free = int(wanted.shape[:1] == (0,))
    same = found.ndim == wanted.ndim and found.shape[free:] == wanted.shape[free:]
    if not same or found.dtype != wanted.dtype:
        raise ValueError(f"it has an array of {found.dtype} with the shape {found.shape}")
    return found
