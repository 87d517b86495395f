"""Ctrl-C, SIGTERM and their kin: at once, as an exception, or between two steps, where a run is whole."""

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

# Open MPI's mpiexec passes on only the last. On the others it kills its ranks, too soon for a large save.
NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"
SECONDS_TO_RETRY = 0.05


class Interrupted(KeyboardInterrupt):
    """A signal ended the work. The message, if there is one, says what was saved."""

    def __init__(self, signal_number: int, message: str = "") -> None:
        super().__init__(message)
        self.signal_number = signal_number


class Stopped(Interrupted):
    """A signal ended the run, and a checkpoint was saved."""

    def __init__(self, step: int, folder: Path, signal_number: int) -> None:
        super().__init__(signal_number, f"Stopped after step {step:,}, with a checkpoint in {folder}.")


def signal_of(error: KeyboardInterrupt) -> int:
    return error.signal_number if isinstance(error, Interrupted) else signal.SIGINT


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the signals that arrive, in place of acting on them."""
    received: list[int] = []
    with _handled_by(lambda number, _: received.append(number)):
        yield received


@contextmanager
def raised_signals() -> Iterator[None]:
    """For a whole program: each signal raises `Interrupted`, so that the work clears up behind it."""

    def retry(lost: Any) -> None:
        """Python drops what is raised in a finaliser or in a callback from C, and compiling has many."""
        if isinstance(lost.exc_value, Interrupted):
            timer = threading.Timer(SECONDS_TO_RETRY, _thread.interrupt_main, [lost.exc_value.signal_number])
            timer.daemon = True
            timer.start()
        else:
            before(lost)

    before, sys.unraisablehook = sys.unraisablehook, retry
    try:
        with _handled_by(_interrupt):
            yield
    except Exception as error:  # an import or a compiler may have wrapped it in an error of its own
        raise _interruption_behind(error) or error from error.__cause__
    finally:
        sys.unraisablehook = before


def _interrupt(number: int, _: FrameType | None) -> None:
    if not _interruption_behind(sys.exception()):  # an impatient second one would cut the clearing up short
        raise Interrupted(number)


def _interruption_behind(error: BaseException | None) -> Interrupted | None:
    while error and not isinstance(error, Interrupted):
        error = error.__context__
    return error if isinstance(error, Interrupted) else None


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Only the main thread can handle signals."""
    names = NAMES if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # Under nohup the hang-up is ignored, and must stay so. A program may have its own use for SIGUSR1.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    unused = signal.SIG_DFL, _interrupt
    numbers = [n for n in numbers if n.name != "SIGUSR1" or signal.getsignal(n) in unused]
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)
