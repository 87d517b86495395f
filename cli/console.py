"""Standard error: progress and the library's messages. Results go to standard output."""

import io
import logging
import sys
from contextlib import suppress


def tell(message: str) -> None:
    """A run outlives its reader: a closed pipe or terminal only loses the message."""
    with suppress(OSError):
        print(message, file=sys.stderr)  # looked up each time, because a progress bar redirects it


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def set_up_console() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows has no ν
    logger = logging.getLogger("nsss")
    logger.setLevel(logging.INFO)
    logger.handlers = [_ToStandardError()]
