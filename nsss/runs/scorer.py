"""A run's scores: a glance at the held-out views as it trains, then metrics.json and the report."""

import logging
from statistics import fmean

from nsss import __version__
from nsss.arrays import thinned
from nsss.evaluate.gallery import Gallery
from nsss.evaluate.report import Run, report_page
from nsss.evaluate.scores import scorable, score_image, score_photos
from nsss.evaluate.split import with_split
from nsss.files.atomic import replacing
from nsss.model import Mixture
from nsss.runs.corrections_file import read_corrections, refined, with_gains_of
from nsss.runs.log import read_log
from nsss.runs.plan import Plan
from nsss.runs.run_folder import RunFolder
from nsss.train.trainer import Trainer

WATCHED_VIEWS = 8  # held-out views scored during the run; the end scores them all

logger = logging.getLogger(__name__)


class Scorer:
    def __init__(self, plan: Plan, device: str) -> None:
        self._config, self._device = plan.config, device
        self._split = split = with_split(plan.capture, plan.provenance)
        self._held_out = list(scorable(split.test))  # an unreadable photo shows now, not at the end
        self._seen_before = len({v.name for v in plan.capture.test} - {v.name for v in split.test})
        if self._seen_before:
            logger.warning(
                "The model to start from was trained on %s of the held-out photos, which are not scored.",
                "all" if self._seen_before == len(plan.capture.test) else f"{self._seen_before:,}",
            )
        if split.assumed and self._held_out:
            logger.warning(
                "The model to start from may have seen the held-out photos, and so score too well."
            )

    def held_out_psnr(self, trainer: Trainer) -> float | None:
        psnrs = [
            score_image(view.name, trainer.render(view.camera), photo, self._config.background).psnr
            for view, photo in thinned(self._held_out, WATCHED_VIEWS)
        ]
        return fmean(psnrs) if psnrs else None

    def write_results(self, folder: RunFolder, scene_name: str, model: Mixture, seconds: float) -> None:
        """Of the held-out views or, if there are none, of the training views."""
        config, gallery, held_out = self._config, Gallery(), self._held_out
        split = refined(self._split, read_corrections(folder.corrections))
        scores = score_photos(
            with_gains_of(split, model), held_out or scorable(split.train), self._device, gallery.offer
        )
        text = scores.as_json(
            split="test" if held_out else "train",
            split_assumed=self._split.assumed,
            steps=config.steps,
            train_seconds=seconds,
            device=config.device,
            nsss_version=__version__,
        )
        # metrics.json takes its room before the report does, but appears after it.
        with folder.ledger.writing(folder.metrics) as draft:
            with replacing(draft) as file:
                file.write(text.encode() + b"\n")
            try:
                log = read_log(folder.log, ["loss", "test_psnr", "components"])
                run = Run(
                    scene_name, config.steps, seconds, bool(held_out), config.given(), log, self._seen_before
                )
                with folder.ledger.writing(folder.report) as report, replacing(report) as file:
                    file.write(report_page(run, model, scores, gallery).encode())
            except Exception as error:  # whatever is wrong with a report, the run has finished
                again = " --resume will try again." if folder.checkpoint.exists() else ""
                logger.warning("%s was not written (%s).%s", folder.report, error, again)
