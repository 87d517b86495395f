"""What an export should look like, and from where."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.capture import View
from nsss.corrections.neighbours import expected_gains
from nsss.export.cameras import likely_cameras
from nsss.export.crop import CropBox
from nsss.export.targets import Target, photographed, rendered
from nsss.exposures import Exposures
from nsss.model import Mixture

MADE_UP_CAMERAS, SCORED_RENDERS, SCORED_TRAINING_PHOTOS = 100, 8, 24
NEAR_SHARE = 0.05  # of the usual depth


@dataclass(frozen=True)
class Reference:
    """The capture's photos if the model shows all that they do, and otherwise the model's own renders."""

    model: Mixture
    train: Sequence[View]  # empty without a capture
    test: Sequence[View]
    box: CropBox | None  # that the model was cropped to
    device: str
    split_assumed: bool

    @property
    def has_photos(self) -> bool:
        return bool(self.train) and self.box is None

    @cached_property
    def real_cameras(self) -> list[Camera]:
        return self._facing(self.train)

    @cached_property
    def cameras(self) -> list[Camera]:
        """Those to fit from."""
        return self.real_cameras or likely_cameras(self.model, MADE_UP_CAMERAS, seed=0)

    def drawn(self, model: Mixture) -> Mixture:
        """With the reference's background and near plane. That must not cut a tiny scene's made-up views."""
        near = self.model.settings.near
        if not self.real_cameras:
            model = replace(model, exposures=Exposures())
            points = self.model.origin + thinned(self.model.means, 1000)
            depths = [np.abs(camera.pixels_of(points)[1]) for camera in self.cameras]
            near = min(near, NEAR_SHARE * float(np.median(depths)))
        settings = replace(model.settings, near=near, background=self.model.settings.background)
        return replace(model, settings=settings)

    def flicker(self) -> Exposures:
        """The part of each training photo's gains that its neighbours do not share.

        Harmonics can stand in for vignetting and for a slow drift, but this they could only smear.
        """
        cameras = [view.camera for view in self.train]
        if not (cameras and self.model.exposures.gains):
            return Exposures()
        gains = np.array([self.model.exposures.of(camera).gain for camera in cameras])
        return Exposures().with_gains(cameras, gains / expected_gains(self.train, [], gains))

    def to_fit(self, most: int) -> list[Target]:
        if self.has_photos:
            return list(photographed(self.train, most))
        return list(rendered(self.drawn(self.model), thinned(self.cameras, most), self.device))

    def to_score(self) -> tuple[str, Iterator[Target]]:
        """What the pictures are, and the pictures."""
        note = " (the split is assumed)" * self.split_assumed
        if self.has_photos and self.test:
            return f"held-out photos{note}", photographed(self.test)
        if self.has_photos:
            return f"training photos{note}", photographed(self.train, SCORED_TRAINING_PHOTOS)
        cameras = self._facing(self.test) or likely_cameras(self.model, SCORED_RENDERS, seed=1)
        return "the model's own renders", rendered(
            self.drawn(self.model), thinned(cameras, SCORED_RENDERS), self.device
        )

    def _facing(self, views: Sequence[View]) -> list[Camera]:
        points = self.model.origin + thinned(self.model.means, 1000)
        return [view.camera for view in views if view.camera.sees(points).any()]
