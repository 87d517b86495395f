"""A run's folder: where it goes, and the rule that nothing of the user's is overwritten unasked."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.files.atomic import obstacle_to_writing
from nsss.files.locks import locked
from nsss.files.model_file import MODEL_NAME
from nsss.runs.config_file import ConfigFile, belongs_to_a_run, read_config_file
from nsss.runs.ledger import Ledger

# A run's config.toml gives every setting, and a hand-written one hardly all of these.
ALWAYS_WRITTEN = {"preset", "device", "seed", "checkpoint_seconds"}


class Inputs(Protocol):
    """A capture, or the bare photos that one is made of."""

    @property
    def folder(self) -> Path: ...

    def holds(self, path: Path) -> bool: ...


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / MODEL_NAME

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.npz"

    @property
    def corrections(self) -> Path:
        return self.path / "corrections.json"

    @property
    def log(self) -> Path:
        return self.path / "log.csv"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def capture(self) -> Path:
        """Only a run from bare photos or a video has one."""
        return self.path / "capture"

    @property
    def next_capture(self) -> Path:
        """Where a new one waits while the run that it will replace still stands."""
        return self.path / ".next.capture"

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.path / ".written.json")

    @classmethod
    def of_model(cls, model: Path) -> "RunFolder":
        """The folder itself, or the one around a model file."""
        return cls(model if model.is_dir() else model.parent)

    def files(self) -> list[Path]:
        """Those of a run's files that are there, with the one that says "finished" first."""
        paths = (
            self.metrics,
            self.report,
            self.model,
            self.corrections,
            self.checkpoint,
            self.log,
            self.config,
        )
        return list(filter(Path.exists, paths))

    def remembered(self) -> ConfigFile | None:
        """What the run that is here was trained on, and how."""
        return read_config_file(self.config) if belongs_to_a_run(self.config) else None

    def read_metrics(self) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(metrics := json.loads(self.metrics.read_bytes()), dict):
                return metrics
        raise NsssError(
            f"{self.metrics} is damaged. Delete it, and `nsss fit --resume` scores the run again."
        )

    def can_resume(self) -> bool:
        """From a checkpoint, or from the beginning if there is nothing to lose."""
        has_results = any(path.exists() for path in (self.model, self.metrics, self.report))
        return self.checkpoint.exists() or (self.config.exists() and not has_results)

    def check_usable(self, capture: Inputs, *, resume: bool, overwrite: bool) -> None:
        check_outside(capture, self.path)
        if obstacle := obstacle_to_writing(self.path):
            raise NsssError(f"{obstacle} is not a folder that you can write to. Give -o another place.")
        if os.path.lexists(self.config) and not self._has_own_config():
            raise NsssError(
                f"{self.config} was not written by a run, and a run would replace it. "
                "Rename it, or give -o another folder."
            )
        if overwrite or not self.files() or (resume and self.can_resume()):
            return
        held, advice = self.model.name if self.model.exists() else self.files()[0].name, ""
        if resume:
            held += ", but no checkpoint to continue from"
            advice = f" (with --init {self.path} to carry that model further)" if self.model.exists() else ""
        elif self.can_resume() and not self.metrics.exists():
            advice = ", continue it with --resume"
        raise NsssError(
            f"{self.path} already holds {held}. "
            f"Give -o another folder{advice}, or replace the run with --overwrite."
        )

    def _has_own_config(self) -> bool:
        """A run's stays so when it is edited. A copy of one, alone in a folder, is the user's."""
        if self.ledger.vouches_for(self.config):
            return True
        others = self.log.exists() or self.checkpoint.exists() or self.model.exists()
        known = self.remembered() if others else None
        return known is not None and known.config.given().keys() >= ALWAYS_WRITTEN

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder and keep other runs out of it. If nothing gets written, no trace is left."""
        created = [place for place in (self.path, *self.path.absolute().parents) if not place.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        refusal = f"Another nsss is training into {self.path}. Stop it, or give -o another folder."
        try:
            with locked(self.path / ".lock", refusal):
                yield
        finally:
            with suppress(OSError):  # only empty folders can go
                for place in created:
                    place.rmdir()


def check_outside(capture: Inputs, output: Path) -> None:
    if capture.holds(output):
        raise NsssError(f"{output} lies inside the capture, which nsss leaves alone. Give -o another folder.")


def default_folder(capture: Capture, *, resume: bool) -> Path:
    """The first free one of runs/NAME, runs/NAME-2 and so on or, to resume, the capture's latest run."""
    name = capture.folder.resolve().name

    def last_used(run: RunFolder) -> int | None:
        try:
            return run.config.stat().st_mtime_ns if _is_run_of(run, capture) else None
        except (NsssError, OSError):
            if run.path.name.startswith(name):
                raise
            return None  # the damage is to some other scene's run

    return free_or_latest(name, capture, last_used if resume else None)


def _is_run_of(run: RunFolder, capture: Capture) -> bool:
    """By the capture's place and, if that is not the one that the run recorded, by its cameras."""
    if not ((known := run.remembered()) and known.data):
        return False
    matches = [place.resolve() == capture.root.resolve() for place in known.data_places]
    if matches[0] or not run.checkpoint.exists():
        return any(matches)
    if known.data.exists() and not any(matches):
        return False
    from nsss.runs.checkpoint import read_checkpoint  # with SciPy, which `nsss eval` should not wait for
    from nsss.runs.fingerprints import has_cameras_of

    config = (checkpoint := read_checkpoint(run.checkpoint)).config
    return has_cameras_of(capture.split(config.holdout).shrunk(config.max_size), checkpoint)


def free_or_latest(name: str, inputs: Inputs, last_used: Callable[[RunFolder], int | None] | None) -> Path:
    """Of the runs that `last_used` gives a time for, the latest. Failing that, a free folder."""
    runs = inputs.folder.resolve().parent / "runs" if inputs.holds(Path("runs")) else Path("runs")
    times = {run: last_used(RunFolder(run)) for run in runs.iterdir()} if last_used and runs.is_dir() else {}
    if own := [(time, run) for run, time in times.items() if time is not None]:
        return max(own)[1]
    names = (name if number == 1 else f"{name}-{number}" for number in itertools.count(1))
    return next(runs / name for name in names if not os.path.lexists(runs / name))
