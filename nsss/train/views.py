"""The training views as a step needs them: in the normalised frame, corrected, and at first at half size."""

from collections.abc import Sequence

import numpy as np

from nsss.autodiff.projection import Viewpoint
from nsss.camera import Camera
from nsss.parameters import RenderSettings
from nsss.photo import Photo
from nsss.ranks.team import Team
from nsss.stages.projection import viewpoint
from nsss.train.coarse import halved_camera, halved_photo
from nsss.train.schedule import own_views
from nsss.train.state import State


class TrainingViews:
    """Every rank has all the cameras, and the photos of its `own_views`."""

    def __init__(
        self,
        state: State,
        settings: RenderSettings,
        cameras: Sequence[Camera],
        photos: Sequence[Photo],
        team: Team,
    ) -> None:
        self._state, self._settings = state, settings
        self.cameras = [state.frame.camera(camera) for camera in cameras]
        self._photos = dict(zip(own_views(len(cameras), team.rank, team.size), photos, strict=True))
        self._coarse = False
        self._halved_photos: dict[int, Photo] = {}
        self._viewpoints: dict[int, Viewpoint] = {}
        self.correct()

    def set_coarse(self, coarse: bool) -> None:
        if coarse != self._coarse:
            self._coarse, self._halved_photos, self._viewpoints = coarse, {}, {}

    def correct(self) -> None:
        """Take up the corrections as they are now."""
        corrections = self._state.corrections
        self._corrected = corrections.cameras(self.cameras) if corrections else self.cameras
        self._gains = corrections.gains() if corrections else np.ones((len(self.cameras), 3))
        self._viewpoints = {}

    def viewpoint(self, index: int) -> Viewpoint:
        if index not in self._viewpoints:
            camera = halved_camera(self._corrected[index]) if self._coarse else self._corrected[index]
            self._viewpoints[index] = viewpoint(camera, self._settings, self._gains[index])
        return self._viewpoints[index]

    def photo(self, index: int) -> Photo:
        if self._coarse and index not in self._halved_photos:
            self._halved_photos[index] = halved_photo(self._photos[index])
        return (self._halved_photos if self._coarse else self._photos)[index]
