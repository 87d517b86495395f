"""Standard error: progress and the library's messages. Results go to standard output."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def tell(message: str) -> None:
    """A run outlives its reader: a closed pipe or terminal only loses the message."""
    with suppress(OSError):
        print(message, file=sys.stderr)  # looked up each time, because a progress bar redirects it


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def saved_files() -> Iterator[list[Path]]:
    """Collects the files that the library puts in place."""
    saved: list[Path] = []

    def note(record: logging.LogRecord) -> bool:
        saved.append(vars(record)["saved"])
        return False

    logger = logging.getLogger("nsss.files.atomic")
    logger.setLevel(logging.DEBUG)
    logger.addFilter(note)
    try:
        yield saved
    finally:
        logger.removeFilter(note)
        logger.setLevel(logging.NOTSET)


def set_up_console() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows has no ν
    logger = logging.getLogger("nsss")
    logger.setLevel(logging.INFO)
    logger.handlers = [_ToStandardError()]
