"""Standard error: progress and the library's messages. Results go to standard output."""

import logging
import sys


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, because a progress bar redirects it while it is shown.
        print(
            ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr
        )


def show_library_messages() -> None:
    logger = logging.getLogger("nsss")
    logger.setLevel(logging.INFO)
    logger.handlers = [_ToStandardError()]
