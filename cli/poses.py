"""`nsss poses`: camera poses from bare photos or a video."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

import click

from .console import tell

if TYPE_CHECKING:
    from nsss.poses.still import OnProgress


@click.command("poses")
@click.argument("source", metavar="PHOTOS|VIDEO", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    metavar="DATA",
    help="The capture's folder, which must be new or empty.",
)
@click.option(
    "--frames",
    type=int,
    metavar="N",
    help="How many frames to take from a video, at most. Default: 60 to 300, by how far the camera moves.",
)
def command(source: Path, output: Path, frames: int | None) -> None:
    """Find camera poses for photos or a video.

    It writes a COLMAP capture: upright copies of the photos, without their tags, and sparse/0.
    """
    from nsss.poses import find_poses

    with _watched() as on_progress:
        placement = find_poses(source, output, frames=frames, on_progress=on_progress)
    if placement.advice:
        tell(placement.advice)
    click.echo(f"Wrote the capture to {click.format_filename(output)}\n{placement}")


@contextmanager
def _watched() -> Iterator["OnProgress"]:
    """Show the progress, and let a signal end the work as an exception does, which clears up behind it."""
    from .progress import step_progress

    def stop(number: int, _: FrameType | None) -> None:
        for each in before:  # an impatient second one would cut the clearing up short
            signal.signal(each, signal.SIG_IGN)
        raise _Signalled(number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [
        number for number in numbers if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        with step_progress() as on_progress:
            yield on_progress
    except _Signalled as signalled:
        tell("Stopped before the poses were found. Nothing was written.")
        raise SystemExit(128 + signalled.args[0]) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


class _Signalled(KeyboardInterrupt):
    """Its argument is the signal's number."""
