"""The stages of an export that need cameras."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nsss.capture import Capture
from nsss.devices import choose_device
from nsss.errors import NsssError
from nsss.evaluate.likeness import likeness
from nsss.evaluate.split import with_split
from nsss.export import fitting
from nsss.export.crop import CropBox
from nsss.export.nearest import nearest_gaussians
from nsss.export.outcome import Quality
from nsss.export.placing import RigidMotion
from nsss.export.reference import Reference
from nsss.export.rules import SIGNED_FORMATS, can_hold, rules_of, with_degree
from nsss.export.targets import mean_psnrs
from nsss.export.unseen import seen
from nsss.exposures import Exposures
from nsss.files.comments import as_text
from nsss.files.layouts import Format
from nsss.files.saving import Saved
from nsss.files.spz import SpzAxes
from nsss.model import Mixture, load
from nsss.parameters import MAX_LOG_NU
from nsss.train.trainer import Progress

LIKENESS_TO_FIT = 0.6  # below it, the photos would pull the model towards what it does not show


class Conversion:
    """Call the stages in the order that they stand in. Each adds to `notes` what it changed."""

    def __init__(self, model: Mixture, capture: Capture | None, device: str, notes: list[str]) -> None:
        self.device, self.notes = choose_device(device), notes
        own = with_split(capture, model.provenance) if capture else None
        if own and likeness(model, own.train, self.device) < LIKENESS_TO_FIT:
            logging.getLogger(__name__).warning(
                "The model does not look like the photos of %s, so they are not used.", own.root
            )
            own = None
        train, test, assumed = (own.train, own.test, own.assumed) if own else ([], [], False)
        self.reference = Reference(model, train, test, None, self.device, assumed)
        self.result = model

    def stand_upright(self) -> None:
        reference, model = self.reference, self.result
        cameras = [view.camera for view in reference.train] or model.cameras
        framing = model.framing(cameras)
        motion = RigidMotion.upright(framing, cameras)
        train, test = (
            [replace(view, camera=motion.camera(view.camera)) for view in views]
            for views in (reference.train, reference.test)
        )
        known = [view.camera for view in (*reference.test, *reference.train)] * bool(model.exposures.gains)
        gains = [model.exposures.of(camera).gain for camera in known]
        exposures = Exposures(model.exposures.vignette).with_gains(map(motion.camera, known), gains)
        self.result = replace(motion.model(model), exposures=exposures)
        self.reference = replace(reference, model=self.result, train=train, test=test)
        centre = framing.centre.round(6 - round(math.log10(framing.radius)))
        self.notes.append(
            f"The model stands upright: the point {as_text(centre)} is at the origin, and "
            f"{as_text(framing.up.round(6) + 0.0)} is up"
            + ("." if cameras or model.up is not None else ", which without the capture is a guess.")
        )

    def crop(self, box: CropBox) -> None:
        count, self.result = len(self.result), box.cropped(self.result)
        self.reference = replace(self.reference, model=self.result, box=box)
        self.notes.append(f"{count - len(self.result):,} components lie outside the box, and are left out.")

    def convert(
        self, format: Format, sh_degree: int, steps: int | None, on_step: Callable[[Progress], object] | None
    ) -> None:
        model, reference, rules = self.result, self.reference, rules_of(format, self.result)
        start = with_degree(model, sh_degree)
        kept = model.exposures
        if format != "nsss" and kept != Exposures():
            start, kept = replace(start, exposures=reference.flicker()), Exposures()
            self.notes.append("Other programs apply no vignetting or exposures, so those are left out.")
        if not can_hold(format, model):
            signed = format in SIGNED_FORMATS
            if not len(start := nearest_gaussians(reference.drawn(start), reference.cameras, rules, signed)):
                raise NsssError(f"The --crop box holds only scoops, which {format} cannot show. Widen it.")
            if not signed:
                self._note_gaussians(model, format)
        if steps is None:
            steps = fitting.usual_steps(len(model), len(reference.cameras))
        if steps:
            if start.settings.kernel == "gaussian":
                start = replace(start, log_nus=np.full(len(start), MAX_LOG_NU, np.float32))
            recipe = fitting.RECOLOURING if sh_degree < model.sh_degree else fitting.RECIPE
            recipe = recipe if reference.real_cameras else fitting.CAUTIOUS
            config = replace(recipe, steps=steps, components=len(model), device=self.device)
            targets = reference.to_fit(steps)
            start = fitting.fitted(reference.drawn(replace(start, settings=rules)), targets, config, on_step)
            start = replace(start, settings=rules)
            start = reference.box.confined(start) if reference.box else start
            pictures = "training photos" if reference.has_photos else "of the model's own renders"
            self.notes.append(f"The result is fitted to {len(targets):,} {pictures}, in {steps:,} steps.")
            if not reference.train:
                self.notes.append("The model's capture, named with --data, would give a closer fit.")
        self.result = replace(start, exposures=kept)

    def drop_unseen(self) -> None:
        cameras = (view.camera for view in [*self.reference.train, *self.reference.test])
        if not (shows := seen(self.result, cameras, self.device)).any():
            raise NsssError("No photo sees any of the components. Leave out --drop-unseen, or widen --crop.")
        self.result = self.result.subset(shows)
        self.notes.append(f"{np.count_nonzero(~shows):,} components show in no photo, and are left out.")

    def quality(self, path: Path, saved: Saved, spz_axes: SpzAxes) -> Quality | None:
        """Of the file as it was written, put back where the cameras are."""
        model, opened = self.reference.model, load(path, spz_axes=spz_axes)
        file = replace(
            opened,
            means=opened.means / saved.scale,
            log_scales=opened.log_scales - math.log(saved.scale),
            origin=opened.origin - saved.shift,
        )
        file = self.reference.drawn(file)
        against, targets = self.reference.to_score()
        psnrs = mean_psnrs([file, model] if self.reference.has_photos else [file], targets, self.device)
        return Quality(against, psnrs[1] if psnrs[1:] else None, psnrs[0]) if psnrs else None

    def _note_gaussians(self, model: Mixture, format: Format) -> None:
        if scoops := np.count_nonzero(model.raw_opacities < 0):
            self.notes.append(
                f"The {format} format cannot hold negative opacity: {scoops:,} scoops are dropped."
            )
        if model.settings.kernel != "gaussian":
            self.notes.append(f"The {format} format cannot hold tails: every component becomes a Gaussian.")
        else:
            self.notes.append("The Gaussians are reshaped for the way that viewers draw them.")
