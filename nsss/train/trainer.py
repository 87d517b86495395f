"""The training algorithm."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from nsss.camera import Camera
from nsss.capture import Capture
from nsss.config import Config
from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.parameters import Array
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
        self.capture, self.config, self.state, self.views = prepare(capture, config or Config(), init)
        self.backend = compiled_backend(self.config, self.state, channels if loss else ["rgb"])
        self.loss, self.strategy = Loss(self.backend, self.state, loss), strategy or Relocation(self.config)

    def __iter__(self) -> Iterator[Progress]:
        while self.state.step < self.config.steps:
            yield self.step()

    def step(self) -> Progress:
        config, state, backend, started = self.config, self.state, self.backend, time.perf_counter()
        if not state.whole:
            raise NsssError("Training was interrupted while it moved components. Start a new Trainer.")
        batch = self.views.next_batch()
        for step in range(state.step, batch.step):
            self.strategy.before_step(state, step)

        splats = backend.project(state.tables.parameters, state.count, batch.viewpoints)
        raster = backend.rasterise(splats, batch.own.background)
        d_planes = self.loss.gradient(raster.planes, batch)
        sums = backend.rasterise_backward(raster, d_planes)
        settings = schedule.settings_at(config, batch.step, state.total, len(batch.indices))
        d_views = backend.update(sums, state.tables, settings, batch.step, state.team.own_seed(config.seed))
        self.views.add_gradients(batch, d_views)

        state.step = batch.step
        is_new = self.loss.read_if_due(config.steps)
        state.seconds += time.perf_counter() - started
        return Progress(
            state.step, config.steps, self.loss.recent, state.total, state.seconds, self.model, is_new
        )

    def render(self, camera: Camera) -> Array:
        """The model's image as it is now, without copying the model. Training is not affected."""
        splats = self.backend.project(
            self.state.tables.parameters, self.state.count, [self.views.viewpoint(camera)]
        )
        planes = self.backend.rasterise(splats, self.config.background).planes
        return self.backend.variant.channels.maps(planes, camera)["rgb"]

    def model(self) -> Mixture:
        """A copy of the model as it is now, in the capture's coordinates."""
        state, cameras = self.state, self.views.cameras
        local = unpack(self._whole_table(), state.total, self.config.sh_degree)
        provenance = state.provenance and replace(state.provenance, steps=state.step)
        return replace(
            state.normalisation.model(local, self.views.settings), cameras=cameras, provenance=provenance
        )

    def _whole_table(self) -> Array:
        return self.state.tables.parameters
