"""A run's folder: where it goes, and the rule that nothing of the user's is overwritten unasked."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.files.model_file import MODEL_NAME
from nsss.train.config_file import ConfigFile, read_config_file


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
    def log(self) -> Path:
        return self.path / "log.csv"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @classmethod
    def of_model(cls, model: Path) -> "RunFolder":
        """The folder itself, or the one around a model file."""
        return cls(model if model.is_dir() else model.parent)

    def files(self) -> list[Path]:
        """Those of a run's files that are there, with the one that says "finished" first."""
        return [
            path
            for path in (self.metrics, self.model, self.checkpoint, self.log, self.config)
            if path.exists()
        ]

    def remembered(self) -> ConfigFile | None:
        """What the run that is here was trained on, and how. A user's own config.toml names no capture."""
        contents = read_config_file(self.config) if self.config.is_file() else None
        return contents if contents and contents.data else None

    def check_usable(self, capture: Capture, *, resume: bool, overwrite: bool) -> None:
        if capture.holds(self.path):
            raise NsssError(
                f"{self.path} lies inside the capture, which nsss leaves alone. Give -o another folder."
            )
        existing = next(
            place for place in (self.path, *self.path.absolute().parents) if os.path.lexists(place)
        )
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise NsssError(f"{existing} is not a folder that you can write to. Give -o another place.")
        if overwrite or not self.files():
            return
        if resume and (self.checkpoint.exists() or (self.remembered() and not self.model.exists())):
            return
        advice = "" if resume else "continue it with --resume, "
        raise NsssError(
            f"{self.path} already holds {self.files()[0].name}. "
            f"Give -o another folder, {advice}or replace the run with --overwrite."
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, and keep other runs out of it. The lock cannot outlive the process."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise NsssError(
                f"Another nsss is training into {self.path}. Stop it, or give -o another folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        with replacing(self.metrics) as file:
            file.write(json.dumps(metrics, indent=2, allow_nan=False).encode() + b"\n")


def default_folder(capture: Capture, *, resume: bool) -> Path:
    """The first free one of runs/NAME, runs/NAME-2 and so on or, to resume, the capture's latest run."""
    folder = capture.folder.resolve()
    runs = folder.parent / "runs" if capture.holds(Path("runs")) else Path("runs")
    names = (folder.name if number == 1 else f"{folder.name}-{number}" for number in itertools.count(1))
    free = next(
        runs / name
        for name in names
        if not os.path.lexists(runs / name) or not RunFolder(runs / name).files()
    )
    if not resume or not runs.is_dir():
        return free
    others = [RunFolder(path) for path in runs.iterdir() if path.name.startswith(folder.name)]
    own = [run for run in others if (known := run.remembered()) and known.data == capture.root]
    return max(own, key=lambda run: run.config.stat().st_mtime_ns).path if own else free
