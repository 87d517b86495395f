"""A run's folder: its files, and the rule that nothing of the user's is overwritten unasked."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nsss.errors import NsssError
from nsss.files.atomic import obstacle_to_writing
from nsss.files.finding import MODEL_NAME
from nsss.files.locks import locked
from nsss.runs.config_file import ConfigFile, belongs_to_a_run, read_config_file
from nsss.runs.ledger import Ledger

if TYPE_CHECKING:
    from nsss.capture import Capture
    from nsss.poses.source import Source

# A run's config.toml gives every setting, and a hand-written one hardly all of these.
ALWAYS_WRITTEN = {"preset", "device", "seed", "checkpoint_seconds"}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_NAME
        self.config = path / "config.toml"
        self.checkpoint = path / "checkpoint.npz"
        self.corrections = path / "corrections.json"
        self.log = path / "log.csv"
        self.metrics = path / "metrics.json"
        self.report = path / "report.html"
        self.results = self.metrics, self.report, self.model, self.corrections
        self.capture = path / "capture"  # only a run from bare photos or a video has one
        self.next_capture = path / ".next.capture"  # a new one waits here while the old run still stands
        self.ledger = Ledger(path / ".written.json")

    @classmethod
    def of_model(cls, model: Path) -> "RunFolder":
        """The folder itself, or the one around a model file."""
        return cls(model if model.is_dir() else model.parent)

    def files(self) -> list[Path]:
        """Those of a run's files that are there, with the one that says "finished" first."""
        return list(filter(Path.exists, (*self.results, self.checkpoint, self.log, self.config)))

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

    def check_usable(self, capture: "Capture | Source", *, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise NsssError("--resume continues a run, and does not go with --overwrite. Leave one out.")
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


def check_outside(capture: "Capture | Source | None", output: Path) -> None:
    if capture is not None and capture.holds(output):
        raise NsssError(f"{output} lies inside the capture, which nsss leaves alone. Give -o another folder.")
