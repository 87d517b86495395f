"""Let Ctrl-C and SIGTERM stop a run between two steps, where its state is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

# Open MPI's mpiexec passes on only the last. On the others it kills its ranks, too soon for a large save.
NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"


class Stopped(KeyboardInterrupt):
    """A signal ended the run, and a checkpoint was saved."""

    def __init__(self, step: int, folder: Path, signal_number: int) -> None:
        super().__init__(f"Stopped after step {step:,}, with a checkpoint in {folder}.")
        self.signal_number = signal_number


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the signals that arrive, in place of acting on them. Only the main thread can."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        received.append(number)

    names = NAMES if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # Under nohup the hang-up is ignored, and must stay so.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    # A program may have its own use for SIGUSR1.
    numbers = [n for n in numbers if n.name != "SIGUSR1" or signal.getsignal(n) == signal.SIG_DFL]
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
