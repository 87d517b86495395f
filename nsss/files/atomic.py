"""Writing a file so that it is either whole or untouched, whatever happens on the way."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nsss.errors import NsssError


def partial_path(path: Path) -> Path:
    """Where `path` is written first. The name is fixed, so each write clears what a killed one left."""
    return path.with_name(f".{path.name}.partial")


def obstacle_to_writing(folder: Path) -> Path | None:
    """The file, or folder without permission, that would stop `folder` from being made and written into."""
    existing = next(filter(os.path.lexists, [folder, *folder.absolute().parents]))
    return None if existing.is_dir() and os.access(existing, os.W_OK) else existing


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block ends without an error."""
    target = Path(os.path.realpath(path))  # a link keeps pointing at the new contents
    if target.exists() and not target.is_file():
        raise NsssError(f"{path} is a folder or a device, and cannot be written. Give the name of a file.")
    partial = partial_path(target)
    ours = None
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            ours = os.fstat(file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
            if not _is_at(partial, ours):
                raise NsssError(f"{path} is being written by another program too. Give each its own output.")
        partial.replace(target)
    except BaseException as error:
        if ours is not None and _is_at(partial, ours):
            with suppress(OSError):  # the first error is the one to report
                partial.unlink()
        if isinstance(error, OSError) and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
        raise


def _is_at(path: Path, identity: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), identity)
    except FileNotFoundError:
        return False
