"""Build a folder under another name, so that it appears whole or not at all."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nsss.capture.wording import printable, refusal
from nsss.files.atomic import obstacle_to_writing
from nsss.files.locks import locked

SUFFIX = ".nsss-partial"
FILE_BROWSER_CACHES = {".DS_Store", "Thumbs.db"}  # merely looking at a folder leaves these


def check_free(output: Path) -> None:
    if obstacle := obstacle_to_writing(output):
        raise refusal(obstacle, "is not a folder that you can write to. Give -o another place.")
    if output.exists() and (names := {p.name for p in output.iterdir()} - {SUFFIX, *FILE_BROWSER_CACHES}):
        raise refusal(output, f"already holds {min(names)}. Give -o a new or empty folder.")


def workshop_beside(output: Path) -> Path:
    """Its name is fixed, so each attempt clears what a killed one left."""
    return output.with_name(f".{output.name}{SUFFIX}")


@contextmanager
def staged(output: Path, make_way: Callable[[], None] | None = None) -> Iterator[Path]:
    """An empty folder, whose contents become those of `output` once the block ends without an error.

    `output` must be new or empty, unless `make_way` removes it, which is called at the last moment.
    """
    if make_way is None:
        check_free(output)
    # A folder that exists is filled and not replaced: it may be a mounted disk, or a shell's current folder.
    fills = make_way is None and output.exists()
    workshop = output / SUFFIX if fills else workshop_beside(output)
    created = [parent for parent in workshop.absolute().parents if not parent.exists()]
    workshop.mkdir(parents=True, exist_ok=True)
    lock, busy = ExitStack(), f"{output}: another nsss is writing it. Stop that, or give -o another folder."
    lock.enter_context(locked(workshop / "lock", printable(busy)))
    try:
        draft = workshop / "capture"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        yield draft
        if make_way:
            make_way()
        check_free(output)
        if fills:
            for part in sorted(draft.iterdir()):  # sparse/ comes last, and without it there is no capture
                part.rename(output / part.name)
        else:
            draft.rename(output)
    finally:
        lock.close()
        shutil.rmtree(workshop, ignore_errors=True)
        with suppress(OSError):  # only empty folders can go
            for parent in created:
                parent.rmdir()
