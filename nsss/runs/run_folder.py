"""A run's folder: where it goes, and the rule that nothing of the user's is overwritten unasked."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.files.atomic import obstacle_to_writing
from nsss.files.locks import locked
from nsss.files.model_file import MODEL_NAME
from nsss.runs.config_file import ConfigFile, belongs_to_a_run, read_config_file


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

    def check_usable(self, capture: Inputs, *, resume: bool, overwrite: bool) -> None:
        check_outside(capture, self.path)
        if obstacle := obstacle_to_writing(self.path):
            raise NsssError(f"{obstacle} is not a folder that you can write to. Give -o another place.")
        if self.config.exists() and not belongs_to_a_run(self.config):
            raise NsssError(
                f"{self.config} was not written by a run, and a run would replace it. "
                "Rename it, or give -o another folder."
            )
        unfinished = self.config.exists() and not self.metrics.exists()
        if overwrite or not self.files() or (resume and (unfinished or self.checkpoint.exists())):
            return
        advice = "continue it with --resume, " if unfinished else ""
        raise NsssError(
            f"{self.path} already holds {self.files()[0].name}. "
            f"Give -o another folder, {advice}or replace the run with --overwrite."
        )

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

    def last_used(run: RunFolder) -> int | None:
        known = run.remembered()
        is_own = known and known.data and known.data.resolve() == capture.root.resolve()
        return run.config.stat().st_mtime_ns if is_own else None

    return free_or_latest(capture.folder.resolve().name, capture, last_used if resume else None)


def free_or_latest(name: str, inputs: Inputs, last_used: Callable[[RunFolder], int | None] | None) -> Path:
    """Of the runs that `last_used` gives a time for, the latest. Failing that, a free folder."""
    runs = inputs.folder.resolve().parent / "runs" if inputs.holds(Path("runs")) else Path("runs")
    if last_used and runs.is_dir():
        namesakes = [path for path in runs.iterdir() if path.name.startswith(name)]
        if own := [(time, path) for path in namesakes if (time := last_used(RunFolder(path))) is not None]:
            return max(own)[1]
    names = (name if number == 1 else f"{name}-{number}" for number in itertools.count(1))
    return next(runs / name for name in names if not os.path.lexists(runs / name))
