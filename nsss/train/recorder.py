"""Keep a run's folder up to date while it trains."""

import logging
import time
from dataclasses import asdict
from statistics import fmean

from nsss.capture import load_photos
from nsss.evaluate.scores import score, score_image
from nsss.model import Mixture
from nsss.train.checkpoint import fingerprint, save_checkpoint
from nsss.train.config_file import ConfigFile, write_config_file
from nsss.train.frame import spread_out
from nsss.train.log import append_row, start_log
from nsss.train.plan import Plan
from nsss.train.run_folder import RunFolder
from nsss.train.trainer import Trainer

WATCHED_VIEWS = 8  # held-out views scored during the run; the end scores them all
SCORES_PER_RUN = 10
MAX_CHECKPOINT_SHARE = 0.05  # of the run's time, however large the model or slow the disk


class Recorder:
    def __init__(self, folder: RunFolder, plan: Plan, trainer: Trainer) -> None:
        self.folder, self.plan, self.trainer = folder, plan, trainer
        views = list(spread_out(plan.capture.test, WATCHED_VIEWS))
        self._watched = [
            pair for pair in zip(views, load_photos(views), strict=True) if pair[1].counted_pixels
        ]
        self._cameras = fingerprint(plan.capture)
        self._next_checkpoint = time.monotonic() + plan.config.checkpoint_seconds
        self._logged_step = trainer.state.step
        self._warned = False

    def begin(self) -> None:
        plan = self.plan
        # The folder was checked before the photos were loaded, and another run may have taken it since.
        self.folder.check_usable(plan.capture, resume=plan.resume, overwrite=plan.overwrite)
        for path in self.folder.files() if plan.overwrite else ():
            path.unlink()
        write_config_file(self.folder.config, ConfigFile(plan.config, plan.capture.root, plan.init_path))
        start_log(self.folder.log, self.trainer.state.step)

    def record(self, loss: float) -> None:
        """Add a row to the log, and save a checkpoint if one is due."""
        state, steps = self.trainer.state, self.plan.config.steps
        due = state.step * SCORES_PER_RUN // steps > self._logged_step * SCORES_PER_RUN // steps
        psnr = self._held_out_psnr() if due and self._watched else None
        self._logged_step = state.step
        try:
            append_row(self.folder.log, state.step, state.seconds, loss, state.count, psnr)
            if time.monotonic() >= self._next_checkpoint and state.step < steps:
                self.save_checkpoint()
        except OSError as error:  # the disk may have room again by the time that it matters
            self._warn(error)

    def save_checkpoint(self) -> None:
        started = time.monotonic()
        try:
            save_checkpoint(self.folder.checkpoint, self.trainer.state, self.plan.config, self._cameras)
        finally:
            pause = self.plan.config.checkpoint_seconds
            taken = time.monotonic() - started
            self._next_checkpoint = time.monotonic() + (pause and max(pause, taken / MAX_CHECKPOINT_SHARE))

    def save(self, model: Mixture) -> None:
        """The model is what the run was for, so a disk with room for just one file gets that one."""
        try:
            model.save(self.folder.model)
        finally:
            try:
                self.save_checkpoint()
            except OSError as error:
                self._warn(error)

    def _held_out_psnr(self) -> float:
        background = self.plan.config.background
        return fmean(
            score_image(view.name, self.trainer.render(view.camera), photo, background).psnr
            for view, photo in self._watched
        )

    def _warn(self, error: OSError) -> None:
        if not self._warned:
            self._warned = True
            logging.getLogger(__name__).warning(
                "Cannot write to %s: %s. Make room there.", self.folder.path, error.strerror
            )


def write_metrics(folder: RunFolder, plan: Plan, model: Mixture, seconds: float) -> None:
    """Scores on the held-out views or, if there are none, on the training views."""
    split, views = ("test", plan.capture.test) if plan.capture.test else ("train", plan.capture.train)
    scores = asdict(score(model, views, plan.config.device)) | {"split": split}
    folder.write_metrics(
        scores | {"steps": plan.config.steps, "train_seconds": seconds, "device": plan.config.device}
    )
