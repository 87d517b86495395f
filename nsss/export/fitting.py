"""A short run of the trainer that makes up for what a format cannot hold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nsss.camera import Camera
from nsss.capture import Capture, View
from nsss.capture.view import PictureArray
from nsss.config import Config
from nsss.export.targets import Target
from nsss.files.splat import MAX_CONSTANT
from nsss.model import Mixture
from nsss.normalisation import find_normalisation
from nsss.photo import Photo
from nsss.stages.table import HARMONICS
from nsss.train.additions import SSIM_WEIGHT
from nsss.train.preparing import state_of
from nsss.train.presets import PAPER
from nsss.train.trainer import Progress, Trainer

RECIPE = Config(
    sampler="adam",
    ssim_weight=SSIM_WEIGHT,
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
    # One round, once Adam's averages show where the errors are, splits a Gaussian for each dropped scoop.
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
    drawn = start.settings
    config = replace(
        config,
        max_size=0,
        kernel=drawn.kernel,
        scoop=drawn.kernel != "gaussian",
        cutoff=drawn.cutoff,
        blur=drawn.blur,
        compensate=drawn.compensate,
        background=tuple(np.clip(drawn.background, 0, 1)),
        sh_degree=start.sh_degree,
    )
    capture = Capture.of([_view(str(number), *target) for number, target in enumerate(targets)])
    normalisation = find_normalisation([camera for camera, _ in targets], start.origin + start.means)
    normalisation = replace(normalisation, near=drawn.near * normalisation.scale)
    state = state_of(config, normalisation.parameters(start), normalisation)
    state.exposures = start.exposures

    trainer = Trainer(capture, config, init=state)
    constant = state.tables.parameters[:, HARMONICS.start : HARMONICS.start + 3]
    for progress in trainer:
        if drawn.kernel == "gaussian":  # viewers keep the constant colour in bytes, from 0 to 1
            constant.clip(-MAX_CONSTANT, MAX_CONSTANT, out=constant)
        if on_step and progress.loss_is_new:
            on_step(progress)

    model = trainer.model().on_host()
    means = model.means + (model.origin - start.origin)
    return replace(start, **model.arrays() | {"means": means.astype(np.float32)})


def _view(name: str, camera: Camera, photo: Photo) -> View:
    """Its colours are premultiplied already."""
    return replace(View.of(name, camera, photo.texels[..., :3], photo.mask), file=PictureArray(photo.texels))
