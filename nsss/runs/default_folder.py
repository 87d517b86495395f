"""Where a run goes when no output folder is given."""

import itertools
import os
from pathlib import Path

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.poses.source import Source
from nsss.poses.staging import workshop_beside
from nsss.runs.checkpoint import read_checkpoint
from nsss.runs.fingerprints import has_cameras_of
from nsss.runs.posing import RECORD, posed_from
from nsss.runs.run_folder import RunFolder


def default_folder(inputs: Capture | Source, *, resume: bool) -> Path:
    """The first free one of runs/NAME, runs/NAME-2 and so on or, to resume, these inputs' latest run."""
    root = (inputs.folder if isinstance(inputs, Capture) else inputs.root).resolve()
    name = root.name if root.is_dir() else root.stem
    fingerprint = inputs.fingerprint() if resume and isinstance(inputs, Source) else None
    runs = inputs.folder.resolve().parent / "runs" if inputs.holds(Path("runs")) else Path("runs")
    own = []
    for run in map(RunFolder, runs.iterdir() if resume and runs.is_dir() else ()):
        is_namesake = run.path.name.startswith(name)
        try:
            if _is_run_of(run, inputs) if isinstance(inputs, Capture) else posed_from(run) == fingerprint:
                dated = run.config if run.config.exists() else run.capture / RECORD
                own.append((dated.stat().st_mtime_ns, run.path))
            elif fingerprint and is_namesake and _was_killed_while_posing(run):
                own.append((0, run.path))
        except (NsssError, OSError):
            if is_namesake:  # otherwise the damage is to some other scene's run
                raise
    names = (name if number == 1 else f"{name}-{number}" for number in itertools.count(1))
    return max(own)[1] if own else next(runs / name for name in names if not os.path.lexists(runs / name))


def _is_run_of(run: RunFolder, capture: Capture) -> bool:
    """By the capture's place and, where that leaves a doubt, by its cameras."""
    if not ((known := run.remembered()) and known.data):
        return False
    places = [place.resolve() for place in (known.data, known.moved_data) if place and place.exists()]
    is_there = capture.root.resolve() in places
    if not run.checkpoint.exists() or (places and not is_there) or (is_there and not known.moved_data):
        return is_there
    config = (checkpoint := read_checkpoint(run.checkpoint)).config
    return has_cameras_of(capture.split(config.holdout).shrunk(config.max_size), checkpoint)


def _was_killed_while_posing(run: RunFolder) -> bool:
    return workshop_beside(run.capture).exists() and not (run.files() or run.capture.exists())
