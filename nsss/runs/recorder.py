"""Keep a run's folder up to date while it trains."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import fmean

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.evaluate.gallery import Gallery
from nsss.evaluate.report import Run, report_page
from nsss.evaluate.scores import Scores, scorable, score_image, score_photos
from nsss.files.atomic import replacing
from nsss.model import Mixture
from nsss.ranks.team import Team
from nsss.runs.checkpoint import fingerprint, save_checkpoint
from nsss.runs.config_file import ConfigFile, write_config_file
from nsss.runs.corrections_file import read_corrections, refined, write_corrections
from nsss.runs.log import append_row, read_log, start_log
from nsss.runs.memory import disk_bytes, spelled_size, whole_model_device
from nsss.runs.plan import Plan
from nsss.runs.run_folder import RunFolder
from nsss.train.normalising import thinned
from nsss.train.state import State
from nsss.train.trainer import Trainer

WATCHED_VIEWS = 8  # held-out views scored during the run; the end scores them all
SCORES_PER_RUN = 10
MAX_CHECKPOINT_SHARE = 0.05  # of the run's time, however large the model or slow the disk

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, folder: RunFolder, plan: Plan, team: Team) -> None:
        self.folder, self._plan, self._config = folder, plan, plan.config
        self._held_out = list(scorable(plan.capture.test))  # an unreadable photo shows now, not at the end
        self._cameras = fingerprint(plan.capture)
        self._scoring_device = whole_model_device(plan.config, team)
        self._next_checkpoint = 0.0
        self._scores_taken = 0
        self._warned = False

    def begin(self, state: State) -> None:
        folder, plan, config = self.folder, self._plan, self._config
        for path in folder.files() if plan.overwrite else ():
            path.unlink()
        write_config_file(folder.config, ConfigFile(config, plan.capture.root, plan.init_path))
        start_log(folder.log, state.step)
        if (free := shutil.disk_usage(folder.path).free) < (needed := disk_bytes(config)):
            sizes = spelled_size(free), spelled_size(needed)
            logger.warning("%s has %s free, and this run may need %s. Make room there.", folder.path, *sizes)
        self._scores_taken = self._scores_due(state)
        self._next_checkpoint = time.monotonic() + config.checkpoint_seconds

    def record(self, trainer: Trainer, loss: float) -> None:
        """Add a row to the log, and save a checkpoint if one is due."""
        state, psnr = trainer.state, None
        if self._held_out and self._scores_due(state) > self._scores_taken:
            psnr, self._scores_taken = self._held_out_psnr(trainer), self._scores_due(state)
        with self._dispensable():
            append_row(self.folder.log, state.step, state.seconds, loss, trainer.components, psnr)
        if time.monotonic() >= self._next_checkpoint and state.step < self._config.steps:
            started, pause = time.monotonic(), self._config.checkpoint_seconds
            with self._dispensable():
                self._save_checkpoint(trainer)
            taken = time.monotonic() - started
            self._next_checkpoint = time.monotonic() + (pause and max(pause, taken / MAX_CHECKPOINT_SHARE))

    def save_unfinished(self, trainer: Trainer) -> None:
        """The checkpoint and, if there is room for it, the model so far, to look at or to start from."""
        with self._essential():
            self._save_checkpoint(trainer)
        with self._dispensable(), suppress(MemoryError):
            self._save_model(trainer.model(), trainer.state)

    def save_finished(self, model: Mixture, trainer: Trainer) -> None:
        """The model is what the run was for, so a disk with room for just one file gets that one."""
        with self._essential():
            try:
                self._save_model(model, trainer.state)
            finally:
                with self._dispensable():
                    self._save_checkpoint(trainer)

    def write_metrics(self, model: Mixture, seconds: float) -> None:
        """Scores on the held-out views or, if there are none, on the training views."""
        config, gallery = self._config, Gallery()
        pairs = self._held_out or scorable(self._refined_capture().train)
        scores = score_photos(model, pairs, self._scoring_device, gallery.offer)
        split = "test" if self._held_out else "train"
        text = scores.as_json(split=split, steps=config.steps, train_seconds=seconds, device=config.device)
        with self._essential(), replacing(self.folder.metrics) as file:
            file.write(text.encode() + b"\n")
            file.flush()  # takes its room on the disk before the report does, but appears after it
            self._write_report(model, seconds, scores, gallery)

    def _write_report(self, model: Mixture, seconds: float, scores: Scores, gallery: Gallery) -> None:
        config, path = self._config, self.folder.report
        try:
            log = read_log(self.folder.log, ["loss", "test_psnr", "components"])
            name = self._plan.capture.folder.resolve().name
            run = Run(name, config.steps, seconds, bool(self._held_out), config.given(), log)
            with replacing(path) as file:
                file.write(report_page(run, model, scores, gallery).encode())
        except Exception as error:  # whatever is wrong with a report, the run has finished
            logger.warning("%s was not written (%s). --resume will try again.", path, error)

    def _save_model(self, model: Mixture, state: State) -> None:
        model.save(self.folder.model)
        if state.corrections:
            write_corrections(
                self.folder.corrections, self._plan.capture.train, state.corrections, state.frame.scale
            )
        else:  # a run that lost its checkpoint may start again without them
            self.folder.corrections.unlink(missing_ok=True)

    def _save_checkpoint(self, trainer: Trainer) -> None:
        save_checkpoint(self.folder.checkpoint, trainer, self._cameras)

    def _refined_capture(self) -> Capture:
        return refined(self._plan.capture, read_corrections(self.folder.corrections))

    def _scores_due(self, state: State) -> int:
        return state.step * SCORES_PER_RUN // self._config.steps

    def _held_out_psnr(self, trainer: Trainer) -> float:
        return fmean(
            score_image(view.name, trainer.render(view.camera), photo, self._config.background).psnr
            for view, photo in thinned(self._held_out, WATCHED_VIEWS)
        )

    @contextmanager
    def _dispensable(self) -> Iterator[None]:
        """A failed write does not stop the run: the disk may have room again by the time that it matters."""
        try:
            yield
        except OSError as error:
            if not self._warned:
                logger.warning("Cannot write to %s: %s. Make room there.", self.folder.path, error.strerror)
            self._warned = True

    @contextmanager
    def _essential(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NsssError(
                f"{error.filename or self.folder.path} could not be saved: {error.strerror}. "
                "Make room there, and --resume will continue from the last checkpoint."
            ) from error
