"""Keep a run's folder up to date while it trains."""

import logging
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from statistics import fmean

import numpy as np

from nsss import __version__
from nsss.arrays import thinned
from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.evaluate.gallery import Gallery
from nsss.evaluate.report import Run, report_page
from nsss.evaluate.scores import Scores, scorable, score_image, score_photos
from nsss.evaluate.split import with_split
from nsss.files.atomic import replacing
from nsss.model import Mixture, load
from nsss.ranks.trainer import TeamTrainer
from nsss.runs.checkpoint import save_checkpoint
from nsss.runs.config_file import ConfigFile, is_as_written, write_config_file
from nsss.runs.corrections_file import read_corrections, refined, write_corrections
from nsss.runs.log import append_row, holds_only_rows, read_log, start_log
from nsss.runs.plan import Plan
from nsss.runs.run_folder import RunFolder
from nsss.runs.signals import Stopped, signal_of
from nsss.team import Team
from nsss.train.memory import disk_bytes, spelled_size, whole_model_device
from nsss.train.state import State

WATCHED_VIEWS = 8  # held-out views scored during the run; the end scores them all
SCORES_PER_RUN = 10
MAX_CHECKPOINT_SHARE = 0.05  # of the run's time, however large the model or slow the disk

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, folder: RunFolder, plan: Plan, team: Team) -> None:
        self.folder, self._plan, self._config = folder, plan, plan.config
        self._split = split = with_split(plan.capture, plan.provenance)
        self._held_out = list(scorable(split.test))  # an unreadable photo shows now, not at the end
        self._seen_before = len({v.name for v in plan.capture.test} - {v.name for v in split.test})
        self._is_replacing_capture = plan.capture.root.resolve() == folder.next_capture.resolve()
        self._data = folder.capture if self._is_replacing_capture else plan.capture.root
        self._left_alone: list[Path] = []
        self._scoring_device = whole_model_device(plan.config, team)
        self._next_checkpoint = 0.0
        self._scores_taken = 0
        self._warned = False

    def begin(self, trainer: TeamTrainer) -> None:
        """Everything has loaded, so an old run may now give way."""
        folder, plan, config, state = self.folder, self._plan, self._config, trainer.state
        if plan.overwrite:
            self._remove_old_run()
        elif plan.checkpoint:
            self._mind_changed_files(trainer)
        self._write(folder.config, write_config_file, ConfigFile(config, self._data, plan.init_path))
        if not (folder.log.exists() and state.step == config.steps):
            earlier = folder.log.read_bytes() if folder.log.exists() else b""
            if earlier and not holds_only_rows(folder.log):
                folder.ledger.spare(folder.log)
            start_log(folder.log, state.step, earlier)
        if self._seen_before:
            logger.warning(
                "The model to start from was trained on %s of the held-out photos, which are not scored.",
                "all" if self._seen_before == len(plan.capture.test) else f"{self._seen_before:,}",
            )
        if self._split.assumed and self._held_out:
            logger.warning(
                "The model to start from may have seen the held-out photos, and so score too well."
            )
        if (free := shutil.disk_usage(folder.path).free) < (needed := disk_bytes(config)):
            sizes = spelled_size(free), spelled_size(needed)
            logger.warning("%s has %s free, and this run may need %s. Make room there.", folder.path, *sizes)
        self._scores_taken = self._scores_due(state)
        self._next_checkpoint = time.monotonic() + config.checkpoint_seconds

    def record(self, trainer: TeamTrainer, loss: float) -> None:
        """Add a row to the log, and save a checkpoint if one is due."""
        state, psnr = trainer.state, None
        if self._held_out and self._scores_due(state) > self._scores_taken:
            psnr, self._scores_taken = self._held_out_psnr(trainer), self._scores_due(state)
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
            self._save_model(trainer.model(), trainer.state)

    def save_finished(self, model: Mixture, trainer: TeamTrainer) -> None:
        """The model is what the run was for, so a disk with room for just one file gets that one."""
        with self._essential():
            try:
                self._save_model(model, trainer.state)
            finally:
                with self._dispensable():
                    self._save_checkpoint(trainer)

    def write_metrics(self, model: Mixture, seconds: float) -> None:
        """Scores on the held-out views or, if there are none, on the training views."""
        try:
            self._write_metrics(model, seconds)
        except KeyboardInterrupt as stop:
            raise Stopped(self._config.steps, self.folder.path, signal_of(stop)) from None
        shutil.rmtree(self.folder.next_capture, ignore_errors=True)

    def _remove_old_run(self) -> None:
        from nsss.runs.posing import bringing_in_next_capture  # slow to import

        with bringing_in_next_capture(self.folder) if self._is_replacing_capture else nullcontext():
            for path in self.folder.files():
                path.unlink()
            self.folder.ledger.path.unlink(missing_ok=True)

    def _mind_changed_files(self, trainer: TeamTrainer) -> None:
        """Leave alone what the user has changed. A run that has yet to finish cannot, and is refused."""
        folder, ledger = self.folder, self.folder.ledger
        if not ledger.lists(folder.config) and is_as_written(folder.config, self._config):
            ledger.enter(folder.config)
        results = folder.model, folder.corrections, folder.metrics, folder.report
        if trainer.state.step < self._config.steps:
            if folder.model.exists() and not ledger.lists(folder.model):
                self._recognise_results(trainer)
            for path in results:
                if not ledger.is_free(path) and (ledger.lists(path) or self._is_after_checkpoint(path)):
                    raise NsssError(
                        f"{path} has changed since the run wrote it, and --resume would replace it. "
                        "Rename or move it first."
                    )
        self._left_alone = [
            path
            for path in (folder.config, *(results if trainer.state.step == self._config.steps else ()))
            if not ledger.is_free(path)
        ]
        for path in filter(ledger.lists, self._left_alone):
            logger.warning("%s has changed since the run wrote it. It is left as it is.", path)

    def _recognise_results(self, trainer: TeamTrainer) -> None:
        """With no ledger, they are the run's own if they hold what its checkpoint does."""
        folder, state = self.folder, trainer.state
        with suppress(NsssError):
            found, own = load(folder.model), trainer.model().on_host()
            if found.settings == own.settings and _are_close(found.arrays().values(), own.arrays().values()):
                folder.ledger.enter(folder.model)
        if state.corrections and folder.corrections.exists():
            saved = read_corrections(folder.corrections).values()
            cameras = state.corrections.cameras(trainer.views.cameras, state.normalisation.scale)
            poses = zip(cameras, state.corrections.gains(), strict=True)
            if _are_close(
                [np.r_[each.rotation.flat, each.translation, each.gain] for each in saved],
                [np.r_[camera.rotation.flat, camera.translation, gain] for camera, gain in poses],
            ):
                folder.ledger.enter(folder.corrections)

    def _is_after_checkpoint(self, path: Path) -> bool:
        """An older file may be that of an earlier stop. It gets another name when its turn comes."""
        return path.lstat().st_mtime_ns > self.folder.checkpoint.stat().st_mtime_ns

    def _write(self, path: Path, write: Callable[..., object], *arguments: object) -> None:
        if path not in self._left_alone:
            with self.folder.ledger.writing(path) as draft:
                write(draft, *arguments)

    def _write_metrics(self, model: Mixture, seconds: float) -> None:
        config, gallery = self._config, Gallery()
        pairs = self._held_out or scorable(self._refined_capture().train)
        scores = score_photos(model, pairs, self._scoring_device, gallery.offer)
        text = scores.as_json(
            split="test" if self._held_out else "train",
            split_assumed=self._split.assumed,
            steps=config.steps,
            train_seconds=seconds,
            device=config.device,
            nsss_version=__version__,
        )

        def write(draft: Path) -> None:
            _write_text(draft, text + "\n")  # takes its room before the report does, but appears after it
            self._write_report(model, seconds, scores, gallery)

        with self._essential():
            if self.folder.metrics in self._left_alone:
                self._write_report(model, seconds, scores, gallery)
            self._write(self.folder.metrics, write)

    def _write_report(self, model: Mixture, seconds: float, scores: Scores, gallery: Gallery) -> None:
        config, path = self._config, self.folder.report
        try:
            log = read_log(self.folder.log, ["loss", "test_psnr", "components"])
            name = (self._data if self._is_replacing_capture else self._plan.capture.folder).resolve().name
            held_out = bool(self._held_out)
            run = Run(name, config.steps, seconds, held_out, config.given(), log, self._seen_before)
            self._write(path, _write_text, report_page(run, model, scores, gallery))
        except Exception as error:  # whatever is wrong with a report, the run has finished
            again = " --resume will try again." if self.folder.checkpoint.exists() else ""
            logger.warning("%s was not written (%s).%s", path, error, again)

    def _save_model(self, model: Mixture, state: State) -> None:
        folder, views = self.folder, self._plan.capture.train
        self._write(folder.model, model.save)
        if state.corrections:
            self._write(
                folder.corrections, write_corrections, views, state.corrections, state.normalisation.scale
            )
        elif folder.corrections not in self._left_alone:  # from before the run lost its checkpoint
            folder.ledger.spare(folder.corrections)
            folder.corrections.unlink(missing_ok=True)

    def _save_checkpoint(self, trainer: TeamTrainer) -> None:
        save_checkpoint(self.folder.checkpoint, trainer, self._plan.fingerprints, self._plan.provenance)

    def _refined_capture(self) -> Capture:
        return refined(self._split, read_corrections(self.folder.corrections))

    def _scores_due(self, state: State) -> int:
        return state.step * SCORES_PER_RUN // self._config.steps

    def _held_out_psnr(self, trainer: TeamTrainer) -> float:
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


def _are_close(these: Collection[np.ndarray], those: Collection[np.ndarray]) -> bool:
    """Another device may have rounded them otherwise."""
    pairs = zip(these, those, strict=True)
    return len(these) == len(those) and all(a.shape == b.shape and np.allclose(a, b) for a, b in pairs)


def _trouble(error: OSError, folder: RunFolder) -> str:
    if isinstance(error, NsssError):
        return str(error)
    return f"{error.filename or folder.path} could not be saved: {error.strerror}. Make room there."


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
