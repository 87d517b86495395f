"""A run that starts from bare photos or a video keeps the capture that is made of them in its own folder."""

import json
import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from nsss.capture.wording import first_few, refusal
from nsss.errors import NsssError
from nsss.poses.finding import Placement, write_capture
from nsss.poses.source import Source
from nsss.poses.staging import FILE_BROWSER_CACHES, staged, workshop_beside
from nsss.poses.still import OnProgress
from nsss.runs.run_folder import RunFolder, free_or_latest

RECORD = "source.json"  # in the capture: what it was made of, and which files nsss wrote


def default_folder_for(source: Source, *, resume: bool) -> Path:
    """As for a capture, the first free folder under runs/ or, to resume, the latest run of these files."""
    root, fingerprint = source.root.resolve(), source.fingerprint()

    def last_used(run: RunFolder) -> int | None:
        if _recorded(run, "fingerprint") != fingerprint:
            was_killed_early = workshop_beside(run.capture).exists() and not (
                run.files() or run.capture.exists()
            )
            return 0 if was_killed_early else None
        return (run.config if run.config.exists() else run.capture / RECORD).stat().st_mtime_ns

    return free_or_latest(root.name if root.is_dir() else root.stem, source, last_used if resume else None)


def pose_in_run(
    source: Source, run: RunFolder, on_progress: OnProgress, *, resume: bool, overwrite: bool
) -> Placement | None:
    """See to it that `run.capture` is the source's. None means that it was so already."""
    fingerprint = source.fingerprint()
    with run.claimed():
        run.check_usable(source, resume=resume, overwrite=overwrite)
        earlier = _recorded(run, "fingerprint")
        if earlier == fingerprint:
            logging.getLogger(__name__).info("Using the poses in %s", run.capture)
            return None
        if (earlier or run.files()) and not overwrite:
            raise NsssError(
                f"{run.path} was started from other photos than those now in {source.root}. "
                "Give -o another folder, or replace the run with --overwrite."
            )
        _check_replaceable(run, source)

        def make_way() -> None:
            _check_replaceable(run, source)  # minutes have passed
            for path in run.files():
                path.unlink()
            if earlier:
                shutil.rmtree(run.capture)

        with staged(run.capture, make_way) as draft:
            placement = write_capture(source, draft, None, on_progress)
            record = {"fingerprint": fingerprint, "files": sorted(_files_in(draft))}
            (draft / RECORD).write_text(json.dumps(record), encoding="utf-8")
        return placement


def _check_replaceable(run: RunFolder, source: Source) -> None:
    """Only what nsss wrote may be deleted, and only if the new capture is not made of it."""
    if not os.path.lexists(run.capture):
        return
    problem, written = "is where the poses would go", _recorded(run, "files")
    if written and not run.capture.is_symlink():
        if added := sorted(_files_in(run.capture) - set(written)):
            problem += f", and holds files that nsss did not write ({first_few(added)})"
        elif any(photo.resolve().is_relative_to(run.capture.resolve()) for photo in source.photos):
            problem += ", and holds the photos themselves"
        else:
            return
    raise refusal(run.capture, f"{problem}. Rename it, or give -o another folder.")


def _files_in(capture: Path) -> set[str]:
    files = (path for path in capture.rglob("*") if not path.is_dir())
    names = {path.relative_to(capture).as_posix() for path in files if path.name not in FILE_BROWSER_CACHES}
    return names - {RECORD}


def _recorded(run: RunFolder, key: str) -> Any:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((run.capture / RECORD).read_bytes())[key]
    return None
