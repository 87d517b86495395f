"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from rich import progress
from rich.console import Console

from .console import tell

if TYPE_CHECKING:
    from nsss.train.trainer import Progress

Item = TypeVar("Item")

SECONDS_PER_REFRESH, SECONDS_PER_LINE = 0.2, 10.0


def counted(items: Sequence[Item], description: str) -> Iterable[Item]:
    console = Console(stderr=True)
    return progress.track(
        items, description, console=console, transient=True, disable=not console.is_terminal
    )


@contextmanager
def training_progress() -> Iterator[Callable[["Progress"], None]]:
    """Yields the trainer's `on_step`. It draws from the trainer's thread, so no other competes with it."""
    bar, task = _bar("Loading", auto_refresh=False)
    pause = SECONDS_PER_REFRESH if bar.console.is_terminal else SECONDS_PER_LINE
    recent: deque[tuple[float, int]] = deque(maxlen=round(SECONDS_PER_LINE / pause) + 1)  # times and steps

    def show(now: "Progress") -> None:
        clock = time.monotonic()
        if recent and clock - recent[-1][0] < pause and now.step < now.steps:
            return
        recent.append((clock, now.step))
        text = f"step {now.step:,}/{now.steps:,}  loss {now.loss:.4f}  {now.components:,} components"
        if len(recent) > 1:
            earlier, earlier_step = recent[0]
            left = (clock - earlier) / (now.step - earlier_step) * (now.steps - now.step)
            text += f"  {timedelta(seconds=round(left))} left"
        if bar.console.is_terminal:
            with suppress(OSError):
                bar.update(task, description=text, completed=now.step, total=now.steps, refresh=True)
        else:
            tell(text)

    with _on_a_terminal(bar):
        yield show


@contextmanager
def step_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields what to tell a step's name, how much of it is done, and how much there is (0 if unknown)."""
    bar, task = _bar("Starting", transient=True)
    shown, shown_at = "", 0.0

    def show(step: str, done: int, total: int) -> None:
        nonlocal shown, shown_at
        text = f"{step}  {done:,}/{max(done, total):,}" if total else step
        if bar.console.is_terminal:
            bar.update(task, description=text, completed=done, total=total or 1)
        elif step != shown or time.monotonic() - shown_at >= SECONDS_PER_LINE:
            shown, shown_at = step, time.monotonic()
            tell(text)

    with _on_a_terminal(bar):
        yield show


def _bar(description: str, **options: Any) -> tuple[progress.Progress, progress.TaskID]:
    console = Console(stderr=True)
    console.width -= len("^C ")  # or its echo would wrap, and the bar be drawn twice
    columns = progress.BarColumn(bar_width=None), progress.TextColumn("{task.description}", markup=False)
    bar = progress.Progress(*columns, console=console, **options)
    return bar, bar.add_task(description, total=None)


@contextmanager
def _on_a_terminal(bar: progress.Progress) -> Iterator[None]:
    """Show the bar, if there is one to show it on."""
    if bar.console.is_terminal:
        bar.start()
    try:
        yield
    finally:
        if bar.console.is_terminal:
            with suppress(OSError):  # the terminal may have been closed
                bar.stop()
