"""The training algorithm."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from nsss.autodiff.channels import Channels, listed
from nsss.camera import Camera
from nsss.capture import Capture
from nsss.config import Config
from nsss.devices import open_backend
from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.parameters import Array
from nsss.stages.backend import Backend
from nsss.stages.table import unpack
from nsss.train import schedule
from nsss.train.loss import Loss, LossFunction
from nsss.train.preparing import Init, compiled_backend, prepare
from nsss.train.relocation import Relocation, Strategy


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
        self._prepared = 0  # the strategy has had every step before this, even one whose loss then failed

    def __iter__(self) -> Iterator[Progress]:
        while self.state.step < self.config.steps:
            yield self.step()

    def step(self) -> Progress:
        config, state, backend, started = self.config, self.state, self.backend, time.perf_counter()
        if state.step >= config.steps or not state.whole:
            cause = "has finished" if state.whole else "was interrupted while it moved components"
            raise NsssError(f"Training {cause}. Start a new Trainer.")
        batch = self.views.next_batch()
        for step in range(max(state.step, self._prepared), batch.step):
            self.strategy.before_step(state, step)
            self._prepared = step + 1

        splats = backend.project(state.tables.parameters, state.count, batch.viewpoints)
        raster = backend.rasterise(splats, batch.own.background)
        d_planes = self.loss.gradient(raster.planes, batch)
        sums = backend.rasterise_backward(raster, d_planes)
        settings = schedule.settings_at(config, batch.step, state.total, len(batch.indices))
        d_views = backend.update(sums, state.tables, settings, batch.step, state.team.own_seed(config.seed))
        self.views.add_gradients(batch, d_views)

        state.step, self._prepared = batch.step, 0
        is_new = self.loss.read_if_due(config.steps)
        state.seconds += time.perf_counter() - started
        return Progress(
            state.step, config.steps, self.loss.recent, state.total, state.seconds, self.model, is_new
        )

    def render(self, camera: Camera) -> Array:
        """The model's image as it is now, without copying the model. Training is not affected."""
        # A loss may call this in the middle of a step, whose buffers must stay as they are.
        state, backend = self.state, self._spare_backend if self.loss.is_own else self.backend
        splats = backend.project(state.tables.parameters, state.count, [self.views.viewpoint(camera)])
        return Channels().maps(backend.rasterise(splats, self.config.background).planes, camera)["rgb"]

    def model(self) -> Mixture:
        """A copy of the model as it is now, in the capture's coordinates."""
        state, cameras = self.state, self.views.cameras
        local = unpack(self._whole_table(), state.total, self.config.sh_degree)
        provenance = state.provenance and replace(state.provenance, steps=state.step)
        return replace(
            state.normalisation.model(local, self.views.settings), cameras=cameras, provenance=provenance
        )

    @cached_property
    def _spare_backend(self) -> Backend:
        return open_backend(self.config.device, self.backend.variant.projection)

    def _whole_table(self) -> Array:
        return self.state.tables.parameters
