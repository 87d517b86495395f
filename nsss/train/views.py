"""The training views as a step needs them: in their order, corrected, and at first at half size."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nsss.arrays import thinned
from nsss.autodiff.loss import LossWeights
from nsss.autodiff.projection import Viewpoint
from nsss.camera import Camera
from nsss.capture import Capture
from nsss.config import Config
from nsss.corrections.neighbours import expected_gains
from nsss.exposures import Exposure, Exposures
from nsss.files.exposures import as_stored
from nsss.optim.streams import Purpose, random_for
from nsss.parameters import Array, Colour, RenderSettings
from nsss.photo import IGNORED, Photo
from nsss.stages.projection import viewpoint
from nsss.train import schedule
from nsss.train.additions import additions, loss_weights
from nsss.train.coarse import halved_camera, halved_photo
from nsss.train.state import State

BACKGROUND_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class TrainingView:
    """What a loss is given, at the size that the step draws."""

    name: str
    camera: Camera  # in the capture's coordinates, with its pose as refined so far
    background: Colour  # behind this step's image: a random one if the photo has alpha
    weights: LossWeights  # the step's, for `photo_loss`
    _photo: Photo = field(repr=False)

    def photo(self) -> Photo:
        return self._photo


class Batch(NamedTuple):
    """A view for each rank. The run's last step may have too few, and other ranks then get a masked photo."""

    step: int  # the photos seen, with these
    indices: list[int]
    viewpoints: list[Viewpoint]
    own: TrainingView


class TrainingViews:
    """Every rank has all the cameras, and the `photos` of its `schedule.own_views`."""

    def __init__(self, config: Config, state: State, capture: Capture, photos: Sequence[Photo]) -> None:
        self._config, self._state, self._capture, views, team = (
            config,
            state,
            capture,
            capture.train,
            state.team,
        )
        self.settings = RenderSettings(
            config.kernel,
            config.cutoff,
            config.blur,
            config.compensate,
            state.normalisation.near,
            config.background,
        )
        self.cameras = tuple(view.camera for view in views)
        self.photos = dict(zip(schedule.own_views(len(views), team.rank, team.size), photos, strict=True))
        shows_background = any(team.allgather(_shows(photos, config.background)))
        self._random_steps = 0 if shows_background else additions(config).random_background * config.steps
        self._coarse = False
        self._halved_photos: dict[int, Photo] = {}
        self._drawn: dict[int, tuple[Camera, Viewpoint]]
        self._known: Exposures | None
        self._apply_corrections()

    def next_batch(self) -> Batch:
        config, state, team = self._config, self._state, self._state.team
        if state.corrections and schedule.corrects_after(state.step, len(self.cameras), team.size):
            cameras = list(map(state.normalisation.camera, self.cameras))
            state.corrections.learn(state.pending_gradients(), cameras, config, state.step)
            self._apply_corrections()
        indices = schedule.views_after(config, state.step, len(self.cameras), team.size)
        step, idle = state.step + len(indices), team.rank >= len(indices)
        if self._coarse != schedule.is_coarse(config, step):
            self._coarse, self._halved_photos, self._drawn = not self._coarse, {}, {}

        index = indices[-1 if idle else team.rank]
        camera, background = self._draw(index)[0], config.background
        photo = Photo(np.zeros((camera.height, camera.width, 4), np.uint8)) if idle else self._photo(index)
        # Over a colour that keeps changing, only empty space looks empty, and only a closed surface solid.
        if photo.has_alpha or step < self._random_steps:
            background = tuple(
                random_for(config.seed, Purpose.BACKGROUND, step - team.rank).random(3).tolist()
            )
        own = TrainingView(
            self._capture.train[index].name, camera, background, loss_weights(config, step), photo
        )
        return Batch(step, indices, [self._draw(index)[1] for index in indices], own)

    def add_gradients(self, batch: Batch, d_views: Array) -> None:
        """For the corrections to learn from at the end of the epoch."""
        if self._state.corrections:
            self._state.corrections.add(batch.indices, d_views)

    def viewpoint(self, camera: Camera, exposure: Exposure) -> Viewpoint:
        return viewpoint(self._state.normalisation.camera(camera), self.settings, exposure)

    def exposures(self) -> Exposures:
        """Of all the capture's photos. A held-out one's come from those of the training photos around it."""
        corrections, capture = self._state.corrections, self._capture
        if not (corrections and self._config.exposure):
            return self._state.exposures
        if self._known is None:
            gains = corrections.gains()
            held_out = expected_gains(capture.train, capture.test, gains)[len(gains) :]
            gains = as_stored(np.concatenate([held_out, gains]))
            cameras = [view.camera for view in (*capture.test, *capture.train)]
            self._known = Exposures(float(np.float32(corrections.vignette))).with_gains(cameras, gains)
        return self._known

    def _apply_corrections(self) -> None:
        corrections, scale = self._state.corrections, self._state.normalisation.scale
        self._corrected = corrections.cameras(self.cameras, scale) if corrections else self.cameras
        if corrections and self._config.exposure:
            self._exposures = [Exposure(gain, corrections.vignette) for gain in corrections.gains()]
        else:
            self._exposures = list(map(self._state.exposures.of, self.cameras))
        self._drawn, self._known = {}, None

    def _draw(self, index: int) -> tuple[Camera, Viewpoint]:
        if index not in self._drawn:
            camera = halved_camera(self._corrected[index]) if self._coarse else self._corrected[index]
            self._drawn[index] = camera, self.viewpoint(camera, self._exposures[index])
        return self._drawn[index]

    def _photo(self, index: int) -> Photo:
        if self._coarse and index not in self._halved_photos:
            self._halved_photos[index] = halved_photo(self.photos[index])
        return (self._halved_photos if self._coarse else self.photos)[index]


def _shows(photos: Sequence[Photo], background: Colour) -> bool:
    """Whether much of them is just that colour, as behind a cut-out object. That must stay empty."""
    samples = np.concatenate([photo.texels[::8, ::8].reshape(-1, 4) for photo in thinned(photos, 16)])
    is_background = (np.abs(samples[:, :3] - 255 * np.array(background)) <= 2).all(axis=1)
    return bool(np.mean(is_background & (samples[:, 3] != IGNORED)) > BACKGROUND_SHARE)
