"""The training algorithm."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from nsss.autodiff.projection import Viewpoint
from nsss.camera import Camera
from nsss.config import Config
from nsss.model import Mixture
from nsss.parameters import Array, Colour, RenderSettings, on_host
from nsss.photo import Photo
from nsss.primitives import LANES
from nsss.ranks.team import ALONE, Team
from nsss.stages.backend import Backend
from nsss.stages.projection import viewpoint
from nsss.stages.table import COLUMNS, Tables, blocks_for, unpack
from nsss.train import schedule
from nsss.train.ordering import reorder
from nsss.train.recycling import grow, recycle
from nsss.train.schedule import Purpose, random_for
from nsss.train.shards import collect_piece, pieces
from nsss.train.state import State, empty_tables
from nsss.train.views import TrainingViews

Method = TypeVar("Method", bound=Callable[..., Any])


def together(method: Method) -> Method:
    """When the leader calls such a method, every rank does. They must not call one another."""

    @wraps(method)
    def call(trainer: "Trainer", *arguments: Any) -> Any:
        with trainer.team.ordering((method.__name__, arguments)):
            return method(trainer, *arguments)

    return cast(Method, call)


class Trainer:
    """Advances a `State` on any back end, alone or as one rank of a team, with a photo for each in a step.

    Cameras are given in the capture's coordinates. `photos` are those of the rank's `schedule.own_views`.
    """

    def __init__(
        self,
        backend: Backend,
        config: Config,
        state: State,
        cameras: Sequence[Camera],
        photos: Sequence[Photo],
        team: Team = ALONE,
    ) -> None:
        self.backend, self.config, self.state, self.team = backend, config, state, team
        self.settings = RenderSettings(
            config.kernel, config.cutoff, config.blur, config.compensate, state.frame.near, config.background
        )
        self.cameras = tuple(cameras)
        self.views = TrainingViews(state, self.settings, cameras, photos, team)
        self.passes = team.passes(backend)
        self.components = sum(team.gather(state.count))  # on all the ranks

    @together
    def step(self) -> None:
        config, state, team = self.config, self.state, self.team
        indices = schedule.views_after(config, state.step, len(self.views.cameras), team.size)
        step = state.step + len(indices)
        for seen in range(state.step, step):
            self._hold_rounds(seen)
        self._learn_corrections()

        self.views.set_coarse(schedule.is_coarse(config, step))
        photo = self.views.photo(indices[team.rank]) if team.rank < len(indices) else None
        self._descend(state.tables, state.count, [self.views.viewpoint(i) for i in indices], photo, step)
        if state.corrections:
            state.corrections.add(indices, self.passes.view_gradients())
        state.step = step

    @together
    def warm_up(self) -> None:
        """Compile the kernels, which must not count as training time, by a step on one blank component."""
        tables, photo = empty_tables(self.backend, 1), Photo.of(np.zeros((1, 1, 3), np.uint8))
        views = [viewpoint(Camera(1, 1, 1.0, 1.0, 0.5, 0.5), self.settings)] * self.team.size
        self._descend(tables, 1, views, photo, step=1)
        self.backend.take_loss()

    @together
    def take_loss(self) -> float:
        """The mean since the last call."""
        losses = list(filter(None, self.team.gather(self.backend.take_loss())))  # a rank may have idled
        return sum(losses) / max(len(losses), 1)

    @together
    def render(self, camera: Camera) -> Array:
        """The model as it is now, on the leader. Training is not affected."""
        state = self.state
        self.passes.project(
            state.tables.parameters, state.count, [viewpoint(state.frame.camera(camera), self.settings)]
        )
        if self.team.rank:
            return None
        self.backend.bin()
        self.backend.blend(self.settings.background)
        return self.backend.image()

    @together
    def read_piece(self, name: str, piece: range) -> np.ndarray:
        """Some blocks of one of the `Tables`, as one process would hold them."""
        return collect_piece(getattr(self.state.tables, name), piece, self.team)

    @together
    def pending_gradients(self) -> np.ndarray:
        """What the corrections have yet to learn from."""
        return self._pending_gradients()

    def model(self) -> Mixture:
        """A copy of the model as it is now, in the capture's coordinates. A team's is on the host."""
        table = self.state.tables.parameters
        if self.team.size > 1:
            table = np.empty((blocks_for(self.components), COLUMNS, LANES), np.float32)
            for piece in pieces(self.components, self.team):
                table[piece.start : piece.stop] = self.read_piece("parameters", piece)
        local = unpack(table, self.components, self.config.sh_degree)
        return replace(self.state.frame.model(local, self.settings), cameras=self.cameras)

    def _descend(
        self, tables: Tables, count: int, views: list[Viewpoint], photo: Photo | None, step: int
    ) -> None:
        """One update of this rank's components from all the views, of which it blends its own."""
        backend, config, rank = self.backend, self.config, self.team.rank
        self.passes.project(tables.parameters, count, views)
        if photo:
            backend.bin()
            backend.blend(self._background(photo, step - rank))
            backend.loss(photo, config.ssim_weight)
            backend.blend_backward()
        settings = schedule.settings_at(config, step, self.components, batch=len(views))
        self.passes.update(tables, settings, step, schedule.noise_seed(config, rank))

    def _hold_rounds(self, step: int) -> None:
        """Whatever is due once `step` photos have been seen."""
        config, state, team, xp = self.config, self.state, self.team, self.backend.xp
        if step in schedule.recycling_rounds(config):
            random = random_for(schedule.noise_seed(config, team.rank), Purpose.RECYCLING, step)
            recycle(state, config, xp, random)
            grow(state, schedule.count_after(config, step, self.components), config, xp, random, team)
            self.components = sum(team.gather(state.count))
        if step in schedule.reordering_rounds(config):
            reorder(state, xp)

    def _learn_corrections(self) -> None:
        config, state, cameras = self.config, self.state, self.views.cameras
        if state.corrections and schedule.corrects_after(state.step, len(cameras), self.team.size):
            state.corrections.learn(self._pending_gradients(), cameras, config)
            self.views.correct()

    def _pending_gradients(self) -> np.ndarray:
        assert self.state.corrections
        return np.sum(self.team.gather(on_host(self.state.corrections.pending)), axis=0)

    def _background(self, photo: Photo, step: int) -> Colour:
        if not photo.has_alpha:
            return self.settings.background
        # Over a colour that keeps changing, only empty space looks empty.
        red, green, blue = random_for(self.config.seed, Purpose.BACKGROUND, step).random(3).tolist()
        return red, green, blue
