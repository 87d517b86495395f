"""A run that starts from bare photos or a video keeps the capture that is made of them in its own folder."""

import json
import logging
import shutil
from contextlib import suppress
from pathlib import Path

from nsss.errors import NsssError
from nsss.poses.finding import Placement, write_capture
from nsss.poses.source import Source
from nsss.poses.staging import staged, workshop_beside
from nsss.poses.still import OnProgress
from nsss.train.run_folder import RunFolder, free_or_latest

RECORD = "source.json"  # in the capture: which files it was made of


def default_folder_for(source: Source, *, resume: bool) -> Path:
    """As for a capture, the first free folder under runs/ or, to resume, the latest run of these files."""
    root, fingerprint = source.root.resolve(), source.fingerprint()

    def last_used(run: RunFolder) -> int | None:
        if _fingerprint_in(run) != fingerprint:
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
        earlier = _fingerprint_in(run)
        if earlier == fingerprint:
            logging.getLogger(__name__).info("Using the poses in %s", run.capture)
            return None
        if run.capture.exists() and (earlier is None or source.root.is_relative_to(run.capture.absolute())):
            raise NsssError(
                f"{run.capture} is where the poses would go. Rename it, or give -o another folder."
            )
        if (earlier or run.files()) and not overwrite:
            raise NsssError(
                f"{run.path} was started from other photos than those now in {source.root}. "
                "Give -o another folder, or replace the run with --overwrite."
            )

        def make_way() -> None:
            for path in run.files():
                path.unlink()
            if earlier:
                shutil.rmtree(run.capture)

        with staged(run.capture, make_way) as draft:
            placement = write_capture(source, draft, None, on_progress)
            (draft / RECORD).write_text(json.dumps({"fingerprint": fingerprint}), encoding="utf-8")
        return placement


def _fingerprint_in(run: RunFolder) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((run.capture / RECORD).read_bytes())["fingerprint"]
    return None
