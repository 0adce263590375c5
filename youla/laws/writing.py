"""Writing a file so that a reader finds either the old one or the whole new one."""

import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from youla.errors import FileError

StrPath = str | os.PathLike[str]


def write_atomically(path: StrPath, data: bytes) -> None:
    """Put `data` at `path`. On failure, raise `FileError` and leave the folder as it was."""
    target = Path(os.path.realpath(path))
    # Not from tempfile, whose files only their owner can read.
    draft = target.parent / f".{uuid4().hex}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise FileError(f"cannot write {path}: it is a folder or a device; give a file name")
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise FileError(
            f"cannot write {path}: {error.strerror}. Choose an existing, writable folder with room"
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def make_folder(folder: StrPath) -> None:
    """Make the folder, unless it is there."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(
            f"cannot write to {folder}: {error.strerror}. Choose another folder"
        ) from error
