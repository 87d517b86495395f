"""Keep a run's folder up to date while it trains."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.ranks.trainer import TeamTrainer
from nsss.runs.checkpoint import save_checkpoint
from nsss.runs.config_file import ConfigFile, write_config_file
from nsss.runs.corrections_file import corrections_of, write_corrections
from nsss.runs.edits import files_to_leave_alone
from nsss.runs.log import append_row, holds_only_rows, start_log
from nsss.runs.plan import Plan
from nsss.runs.run_folder import RunFolder
from nsss.runs.scorer import Scorer
from nsss.runs.signals import Stopped, signal_of
from nsss.team import Team
from nsss.train.memory import disk_bytes, spelled_size, whole_model_device

SCORES_PER_RUN = 10
MAX_CHECKPOINT_SHARE = 0.05  # of the run's time, however large the model or slow the disk

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, folder: RunFolder, plan: Plan, team: Team) -> None:
        self.folder, self._plan, self._config = folder, plan, plan.config
        self._scorer = Scorer(plan, whole_model_device(plan.config, team))
        self._is_replacing_capture = plan.capture.root.resolve() == folder.next_capture.resolve()
        self._data = folder.capture if self._is_replacing_capture else plan.capture.root
        self._next_checkpoint = 0.0
        self._scores_taken = 0
        self._warned = False

    def begin(self, trainer: TeamTrainer) -> None:
        """Everything has loaded, so an old run may now give way."""
        folder, plan, config, step = self.folder, self._plan, self._config, trainer.state.step
        if plan.overwrite:
            self._remove_old_run()
        elif plan.checkpoint:
            folder.ledger.left_alone = files_to_leave_alone(folder, trainer)
        with folder.ledger.writing(folder.config) as draft:
            data = None if plan.capture.format == "views" else self._data
            write_config_file(draft, ConfigFile(config, data, plan.init_path, plan.spz_axes))
        if not (folder.log.exists() and step == config.steps):
            earlier = folder.log.read_bytes() if folder.log.exists() else b""
            if not holds_only_rows(earlier):
                folder.ledger.set_aside(folder.log)
            start_log(folder.log, step, earlier)
        if (free := shutil.disk_usage(folder.path).free) < (needed := disk_bytes(config)):
            sizes = spelled_size(free), spelled_size(needed)
            logger.warning("%s has %s free, and this run may need %s. Make room there.", folder.path, *sizes)
        self._scores_taken = self._scores_due(step)
        self._next_checkpoint = time.monotonic() + config.checkpoint_seconds

    def record(self, trainer: TeamTrainer, loss: float) -> None:
        """Add a row to the log, and save a checkpoint if one is due."""
        state, psnr = trainer.state, None
        if (due := self._scores_due(state.step)) > self._scores_taken:
            psnr, self._scores_taken = self._scorer.held_out_psnr(trainer), due
        with self._dispensable():
            append_row(self.folder.log, state.step, state.seconds, loss, state.total, psnr)
        if time.monotonic() >= self._next_checkpoint and state.step < self._config.steps:
            started, pause = time.monotonic(), self._config.checkpoint_seconds
            with self._dispensable():
                self._save_checkpoint(trainer)
            taken = time.monotonic() - started
            self._next_checkpoint = time.monotonic() + (pause and max(pause, taken / MAX_CHECKPOINT_SHARE))

    def save_unfinished(self, trainer: TeamTrainer) -> None:
        """The checkpoint and, if there is room for it, the model so far, to look at or to start from."""
        with self._essential():
            self._save_checkpoint(trainer)
        if self._is_replacing_capture:
            shutil.rmtree(self.folder.next_capture, ignore_errors=True)
        with self._dispensable(), suppress(MemoryError):
            self._save_model(trainer.model(), trainer)

    def save_finished(self, model: Mixture, trainer: TeamTrainer) -> None:
        """The model is what the run was for, so a disk with room for just one file gets that one."""
        with self._essential():
            try:
                self._save_model(model, trainer)
            finally:
                with self._dispensable():
                    self._save_checkpoint(trainer)

    def write_results(self, model: Mixture, seconds: float) -> None:
        capture = self._plan.capture
        scene = self._data if self._is_replacing_capture else capture.folder
        name = (self.folder.path if capture.format == "views" else scene).resolve().name
        try:
            with self._essential():
                self._scorer.write_results(self.folder, name, model, seconds)
        except KeyboardInterrupt as stop:
            raise Stopped(self._config.steps, self.folder.path, signal_of(stop)) from None
        shutil.rmtree(self.folder.next_capture, ignore_errors=True)

    def _remove_old_run(self) -> None:
        from nsss.runs.posing import bringing_in_next_capture  # slow to import

        with bringing_in_next_capture(self.folder) if self._is_replacing_capture else nullcontext():
            for path in self.folder.files():
                path.unlink()
            self.folder.ledger.path.unlink(missing_ok=True)

    def _save_model(self, model: Mixture, trainer: TeamTrainer) -> None:
        folder, ledger = self.folder, self.folder.ledger
        if folder.model not in ledger.left_alone:
            with ledger.writing(folder.model) as draft:
                model.save(draft)
        if corrections := corrections_of(trainer):
            with ledger.writing(folder.corrections) as draft:
                write_corrections(draft, corrections)
        elif folder.corrections not in ledger.left_alone:  # from before the run lost its checkpoint
            ledger.set_aside(folder.corrections)
            folder.corrections.unlink(missing_ok=True)

    def _save_checkpoint(self, trainer: TeamTrainer) -> None:
        save_checkpoint(self.folder.checkpoint, trainer, self._plan.fingerprints, self._plan.provenance)

    def _scores_due(self, step: int) -> int:
        return step * SCORES_PER_RUN // self._config.steps

    @contextmanager
    def _dispensable(self) -> Iterator[None]:
        """A failed write does not stop the run: the disk may have room again by the time that it matters."""
        try:
            yield
        except OSError as error:
            if not self._warned:
                logger.warning("%s", _trouble(error, self.folder))
            self._warned = True

    @contextmanager
    def _essential(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cure = "--resume will then continue from the last checkpoint, if there is one."
            if not self.folder.can_resume():
                cure = f"`nsss eval {self.folder.path}` scores the model, which was saved."
            raise NsssError(f"{_trouble(error, self.folder)} {cure}") from error


def _trouble(error: OSError, folder: RunFolder) -> str:
    if isinstance(error, NsssError):
        return str(error)
    return f"{error.filename or folder.path} could not be saved: {error.strerror}. Make room there."
