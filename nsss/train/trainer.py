"""The training algorithm."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nsss.autodiff.channels import Channels, listed
from nsss.camera import Camera
from nsss.capture import Capture
from nsss.config import Config
from nsss.devices import open_backend
from nsss.errors import NsssError
from nsss.files.model_file import subset
from nsss.model import Mixture
from nsss.parameters import Array
from nsss.stages.backend import Backend
from nsss.stages.table import unpack
from nsss.train import schedule
from nsss.train.loss import Loss, LossFunction
from nsss.train.preparing import Init, compiled_backend, prepare
from nsss.train.relocation import Relocation, Strategy, most_influential, strengths_and_influences


@dataclass(frozen=True)
class Progress:
    """Where a run stands after a step."""

    step: int
    steps: int
    loss: float  # without the penalties, as a mean over up to twenty recent steps
    components: int
    seconds: float  # spent training
    model: Callable[[], Mixture]  # call it for a copy of the model as it is now
    loss_is_new: bool = True


class Trainer:
    """Fits a model to a capture. Iterate over it for one step at a time, and again to go on after a break.

    `loss(maps, view)` replaces the built-in loss, and gets these `channels`. `strategy` replaces relocation.
    """

    def __init__(
        self,
        capture: Capture,
        config: Config | None = None,
        loss: LossFunction | None = None,
        channels: Iterable[str] = ("rgb",),
        init: Init = None,
        *,
        strategy: Strategy | None = None,
    ) -> None:
        if (drawn := Channels.of(["rgb", *listed(channels)])) != Channels() and loss is None:
            raise NsssError("Only a loss of your own uses other channels than rgb. Give loss= too.")
        self.capture, self.config, self.state, self.views = prepare(capture, config or Config(), init)
        self.backend = compiled_backend(self.config, self.state, drawn)
        self.loss, self.strategy = Loss(self.backend, self.state, loss), strategy or Relocation(self.config)
        self._prepared = -1  # the strategy must not have a step again after its loss has failed

    def __iter__(self) -> Iterator[Progress]:
        while self.state.step < self.config.steps:
            yield self.step()

    def step(self) -> Progress:
        config, state, backend, started = self.config, self.state, self.backend, time.perf_counter()
        if state.step >= config.steps or not state.whole:
            cause = "has finished" if state.whole else "was interrupted while it moved components"
            raise NsssError(f"Training {cause}. Start a new Trainer.")
        batch = self.views.next_batch()
        for step in range(state.step + (state.step == self._prepared), batch.step):
            self.strategy.before_step(state, step)
            self._prepared = step

        splats = backend.project(state.tables.parameters, state.count, batch.viewpoints)
        raster = backend.rasterise(splats, batch.own.background)
        d_planes = self.loss.gradient(raster.planes, batch)
        sums = backend.rasterise_backward(raster, d_planes)
        settings = schedule.settings_at(config, batch.step, state.total, len(batch.indices))
        d_views = backend.update(sums, state.tables, settings, batch.step, state.team.own_seed(config.seed))
        self.views.add_gradients(batch, d_views)

        state.step, self._prepared = batch.step, -1
        is_new = self.loss.read_if_due(config.steps)
        state.seconds += time.perf_counter() - started
        return Progress(
            state.step, config.steps, self.loss.recent, state.total, state.seconds, self.model, is_new
        )

    def render(self, camera: Camera) -> Array:
        """The model's image as it is now, without copying the model. Training is not affected."""
        # A loss may call this in the middle of a step, whose buffers must stay as they are.
        state, backend = self.state, self._spare_backend if self.loss.function else self.backend
        splats = backend.project(
            state.tables.parameters,
            state.count,
            [self.views.viewpoint(camera, self.views.exposures().of(camera))],
        )
        return Channels().maps(backend.rasterise(splats, self.config.background).planes, camera)["rgb"]

    def model(self) -> Mixture:
        """A copy of the model as it is now, in the capture's coordinates, pruned to the budget."""
        state, table = self.state, self._whole_table("parameters")
        local = unpack(table, state.total, self.config.sh_degree)
        if state.total > self.config.components:
            xp = np if isinstance(table, np.ndarray) else state.xp
            influences = strengths_and_influences(xp, table, self._whole_table("second"), state.total)[1]
            local = subset(local, most_influential(xp, influences, self.config.components))
        return replace(
            state.normalisation.model(local, self.views.settings),
            cameras=self.views.cameras,
            provenance=state.provenance and replace(state.provenance, steps=state.step),
            exposures=self.views.exposures(),
        )

    @cached_property
    def _spare_backend(self) -> Backend:
        return open_backend(self.config.device, self.backend.variant.projection)

    def _whole_table(self, name: str) -> Array:
        return getattr(self.state.tables, name)
