"""A run that starts from bare photos or a video keeps the capture that is made of them in its own folder."""

import json
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nsss.capture.wording import first_few, refusal
from nsss.errors import NsssError
from nsss.poses.finding import Placement, write_capture
from nsss.poses.source import Source
from nsss.poses.staging import FILE_BROWSER_CACHES, staged
from nsss.poses.still import OnProgress
from nsss.runs.run_folder import RunFolder

RECORD = "source.json"  # in the capture: what it was made of, and which files nsss wrote


def pose_in_run(
    source: Source, run: RunFolder, on_progress: OnProgress, *, resume: bool, overwrite: bool
) -> Placement | None:
    """See to it that `posed_capture` is the source's. None means that it was so already."""
    fingerprint = source.fingerprint()
    with run.claimed():
        run.check_usable(source, resume=resume, overwrite=overwrite)
        if (earlier := posed_from(run)) != fingerprint:
            if (earlier or run.files()) and not overwrite:
                raise NsssError(
                    f"{run.path} was started from other photos than those now in {source.root}. "
                    "Give -o another folder, or replace the run with --overwrite."
                )
            _check_replaceable(run.capture, source.photos)
        if _recorded(place := posed_capture(source, run), "fingerprint") == fingerprint:
            logging.getLogger(__name__).info("Using the poses in %s", place)
            return None
        with staged(place, lambda: _remove(place, source.photos)) as draft:
            placement = write_capture(source, draft, None, on_progress)
            _check_replaceable(run.capture, source.photos)  # minutes have passed
            record = {"fingerprint": fingerprint, "files": sorted(_files_in(draft))}
            (draft / RECORD).write_text(json.dumps(record), encoding="utf-8")
        return placement


def posed_capture(source: Source, run: RunFolder) -> Path:
    """A run that is being replaced keeps its capture until the new one begins."""
    waits = run.files() and posed_from(run) != source.fingerprint()
    return run.next_capture if waits else run.capture


def posed_from(run: RunFolder) -> Any:
    """The fingerprint of what the run's capture was made of, if it has one."""
    return _recorded(run.capture, "fingerprint")


@contextmanager
def bringing_in_next_capture(run: RunFolder) -> Iterator[None]:
    """The block removes the old run. The capture is copied, since the new run is reading its photos."""
    _check_replaceable(run.capture, [])
    with staged(run.capture, lambda: _remove(run.capture, [])) as draft:
        shutil.copytree(run.next_capture, draft, dirs_exist_ok=True)
        yield


def _remove(capture: Path, photos: Sequence[Path]) -> None:
    _check_replaceable(capture, photos)
    if capture.exists():
        shutil.rmtree(capture)


def _check_replaceable(capture: Path, photos: Sequence[Path]) -> None:
    """Only what nsss wrote may be deleted, and only if the new capture is not made of it."""
    if not os.path.lexists(capture):
        return
    problem, written = "is where the poses would go", _recorded(capture, "files")
    if isinstance(written, list) and not capture.is_symlink():
        if added := sorted(_files_in(capture) - {name for name in written if isinstance(name, str)}):
            problem += f", and holds files that nsss did not write ({first_few(added)})"
        elif any(photo.resolve().is_relative_to(capture.resolve()) for photo in photos):
            problem += ", and holds the photos themselves"
        else:
            return
    raise refusal(capture, f"{problem}. Rename it, or give -o another folder.")


def _files_in(capture: Path) -> set[str]:
    files = (path for path in capture.rglob("*") if not path.is_dir())
    names = {path.relative_to(capture).as_posix() for path in files if path.name not in FILE_BROWSER_CACHES}
    return names - {RECORD}


def _recorded(capture: Path, key: str) -> Any:
    try:
        return json.loads((capture / RECORD).read_bytes())[key]
    except OSError:
        return None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise refusal(
            capture / RECORD,
            "is damaged, so nsss cannot tell which photos these poses belong to. "
            "Restore it, or give -o another folder.",
        ) from None
