"""The training algorithm."""

from collections.abc import Sequence
from dataclasses import replace

from nsss.camera import Camera
from nsss.model import Mixture
from nsss.parameters import Array, RenderSettings
from nsss.photo import Photo
from nsss.rendering import draw
from nsss.stages.backend import Backend
from nsss.stages.table import unpack
from nsss.train import schedule
from nsss.train.coarse import halved
from nsss.train.config import Config
from nsss.train.ordering import reorder
from nsss.train.recycling import grow, recycle
from nsss.train.schedule import Purpose, random_for
from nsss.train.state import State


class Trainer:
    """Advances a `State` on any back end. Cameras are given in the capture's coordinates."""

    def __init__(
        self,
        backend: Backend,
        config: Config,
        state: State,
        cameras: Sequence[Camera],
        photos: Sequence[Photo],
    ) -> None:
        self.backend, self.config, self.state = backend, config, state
        self.views = [(state.frame.camera(c), photo) for c, photo in zip(cameras, photos, strict=True)]
        self._coarse_views: dict[int, tuple[Camera, Photo]] = {}
        self.settings = RenderSettings(
            config.kernel, config.cutoff, config.blur, config.compensate, state.frame.near, config.background
        )

    def step(self) -> None:
        backend, config, state = self.backend, self.config, self.state

        if state.step in schedule.recycling_rounds(config):
            random = random_for(config.seed, Purpose.RECYCLING, state.step)
            recycle(state, config, backend.xp, random)
            grow(state, schedule.count_after(config, state.step, state.count), config, backend.xp, random)
        if state.step in schedule.reordering_rounds(config):
            reorder(state, backend.xp)

        step, settings = state.step + 1, self.settings
        camera, photo = self._view_at(step)
        if photo.has_alpha:  # over a colour that keeps changing, only empty space looks empty
            red, green, blue = random_for(config.seed, Purpose.BACKGROUND, step).random(3).tolist()
            settings = replace(settings, background=(red, green, blue))

        draw(backend, state.tables.parameters, state.count, camera, settings)
        backend.loss(photo, config.ssim_weight)
        backend.blend_backward()
        backend.update(state.tables, schedule.settings_at(config, step, state.count), step, config.seed)
        state.step = step

    def render(self, camera: Camera) -> Array:
        """The model as it is now. Training is not affected."""
        state = self.state
        draw(self.backend, state.tables.parameters, state.count, state.frame.camera(camera), self.settings)
        return self.backend.image()

    def model(self) -> Mixture:
        """A copy of the model as it is now, in the capture's coordinates."""
        state = self.state
        return state.frame.model(
            unpack(state.tables.parameters, state.count, self.config.sh_degree), self.settings
        )

    def _view_at(self, step: int) -> tuple[Camera, Photo]:
        index = schedule.view_at(self.config, step, len(self.views))
        if not schedule.is_coarse(self.config, step):
            self._coarse_views.clear()
            return self.views[index]
        if index not in self._coarse_views:
            self._coarse_views[index] = halved(*self.views[index])
        return self._coarse_views[index]
