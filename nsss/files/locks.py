"""Keep a second nsss away from what one is writing, also where the file system has no locks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from nsss.errors import NsssError


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold the lock file `path`, or raise the refusal if another process does."""
    try:
        lock = _acquired(path)
    except Timeout as error:
        raise NsssError(
            f"{refusal} If none is running, as when one was killed on another machine, "
            f"delete {error.lock_file}."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes it on release
            path.unlink()
        lock.release()


def _acquired(path: Path) -> BaseFileLock:
    """The system's lock ends with its process. A marker file, which stands in for it, outlives a kill."""
    lock: BaseFileLock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise
    except (OSError, NotImplementedError):  # such as ENOLCK, from NFS without its lock service
        lock = SoftFileLock(f"{path}.held", blocking=False)
        lock.acquire()
    return lock
