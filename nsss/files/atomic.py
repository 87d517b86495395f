"""Writing a file so that it is either whole or untouched, whatever happens on the way."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nsss.errors import NsssError


class TargetInUse(NsssError, PermissionError):
    """A file is finished, but could not take its place. The message says where it is."""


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
    is_ours = False
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
            finally:
                is_ours = _is_at(partial, file)
        if not is_ours:
            raise NsssError(f"{path} is being written by another program too. Give each its own output.")
        put_in_place(partial, target)
    except TargetInUse:
        raise
    except BaseException as error:
        if is_ours:
            with suppress(OSError):  # the first error is the one to report
                partial.unlink()
        if isinstance(error, OSError) and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
        raise


def put_in_place(finished: Path, target: Path) -> None:
    """Windows refuses while the target is open, as in a player. The finished file is then kept beside it."""
    try:
        finished.replace(target)
    except PermissionError as error:
        if not os.path.lexists(spare := target.with_stem(f"{target.stem}.new")):
            with suppress(OSError):
                finished = finished.rename(spare)
        raise TargetInUse(
            f"{target} cannot be replaced ({error.strerror}), so the new file is {finished}. "
            "Close any program that has the old one open, and rename the new one."
        ) from error
    logging.getLogger(__name__).debug("Saved %s", target, extra={"saved": target})


def _is_at(path: Path, file: BinaryIO) -> bool:
    """Both are asked at one moment: on macOS's exFAT, a file's inode changes with its first bytes."""
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except OSError:
        return False
