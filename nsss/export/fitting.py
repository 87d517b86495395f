"""A short run of the trainer that makes up for what a format cannot hold."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nsss.config import Config
from nsss.devices import open_backend
from nsss.export.targets import Target
from nsss.files.splat import MAX_CONSTANT
from nsss.model import Mixture
from nsss.runs.fit import LOSS_INTERVAL, Progress
from nsss.stages.table import HARMONICS
from nsss.train.normalising import find_frame
from nsss.train.presets import PAPER
from nsss.train.state import first_state
from nsss.train.trainer import Trainer

RECIPE = Config(
    sampler="adam",
    opacity_penalty=0.0,
    scale_penalty=0.0,
    cooldown=0.8,
    position_rate=6e-4,
    final_position_rate=3e-4,
    size_power=0.7,
    colour_rate=0.012,
    harmonics_rate=0.0015,
    lazy_colour=True,
    opacity_rate=0.03,
    scale_rate=0.016,
    rotation_rate=0.002,
    nu_rate=0.02,
    linear_nu=False,
    nu_halvings=0,
    sh_interval=0.0,
    # One round, once Adam's averages show where the errors are, fills the places that the scoops left.
    recycle_start=0.1,
    recycle_stop=0.18,
    recycle_interval=0.1,
    growth=1.0,
    focus=0.45,
    spread=0.7,
).over(PAPER)

# The harmonics that remain have far to go, to stand in for those of the degrees that were dropped.
RECOLOURING = Config(colour_rate=0.05, harmonics_rate=0.006).over(RECIPE)

# Made-up cameras miss some sides of a scene, and what is changed for the others must not spoil those.
CAUTIOUS = Config(
    position_rate=1.5e-4,
    final_position_rate=7e-5,
    colour_rate=0.002,
    harmonics_rate=0.0002,
    opacity_rate=0.02,
    scale_rate=0.012,
    rotation_rate=0.001,
    growth=0.0,
).over(RECIPE)


def usual_steps(components: int, photos: int) -> int:
    """Enough to see each photo twice. A larger model had a longer run, and has finer detail to keep."""
    return max(10 * round(40 * math.sqrt(components / 30_000)), min(2 * photos, 3_000), 200)


def fitted(
    start: Mixture,
    targets: Sequence[Target],
    config: Config,
    on_step: Callable[[Progress], object] | None = None,
) -> Mixture:
    """Train under the start's own render settings and degree, to at most `config.components`."""
    drawn, (cameras, photos) = start.settings, zip(*targets, strict=True)
    config = replace(
        config,
        kernel=drawn.kernel,
        scoop=drawn.kernel == "student",
        cutoff=drawn.cutoff,
        blur=drawn.blur,
        compensate=drawn.compensate,
        background=tuple(np.clip(drawn.background, 0, 1)),
        sh_degree=start.sh_degree,
    )
    frame = find_frame(cameras, start.origin + start.means)
    frame = replace(frame, near=drawn.near * frame.scale)
    backend = open_backend(config.device)
    state = first_state(backend, frame.parameters(start), frame, config.components)
    trainer, started = Trainer(backend, config, state, cameras, photos), time.perf_counter()

    constant = state.tables.parameters[:, HARMONICS.start : HARMONICS.start + 3]
    while state.step < config.steps:
        trainer.step()
        if drawn.kernel == "gaussian":  # viewers keep the constant colour in bytes, from 0 to 1
            constant.clip(-MAX_CONSTANT, MAX_CONSTANT, out=constant)
        if on_step and (state.step % LOSS_INTERVAL == 0 or state.step == config.steps):
            loss, seconds = backend.take_loss(), time.perf_counter() - started
            on_step(Progress(state.step, config.steps, loss, state.count, seconds, trainer.model))

    model = trainer.model().on_host()
    means = model.means + (model.origin - start.origin)
    return replace(start, **model.arrays() | {"means": means.astype(np.float32)})
