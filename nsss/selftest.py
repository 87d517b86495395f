"""A few seconds' proof that the kernels compute the right thing on this machine.

The reference is the formulas themselves, run by NumPy in float64 over every pixel, with no tiles.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nsss.autodiff.compositing import Pixel, composite, over_background, whitened_offset
from nsss.autodiff.loss import LossWeights, Penalties
from nsss.autodiff.variant import Variant
from nsss.camera import Camera
from nsss.devices import open_backend
from nsss.model import Mixture
from nsss.optim import adam
from nsss.optim.sghmc import dynamics
from nsss.parameters import MAX_LOG_NU, RenderSettings, on_host
from nsss.photo import Photo
from nsss.primitives import Vec2, Vec3
from nsss.rendering import render_vjp
from nsss.stages.backend import LOSS_SUMS
from nsss.stages.projection import project_row, viewpoint
from nsss.stages.table import empty_tables, pack
from nsss.stages.update import BandRates, Rates, StepSettings

CAMERA = Camera(53, 37, fx=50.0, fy=55.0, cx=24.0, cy=20.0)
COMPONENTS, STEPS, VARIANT = 40, 20, Variant()
RATES = Rates(scale=0.02, rotation=0.01, opacity=0.03, nu=0.03, colour=BandRates(0.05, 0.005, 0.005, 0.005))


class Check(NamedTuple):
    name: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.value <= self.limit  # never true of NaN


def self_test(*, gpu: bool) -> list[Check]:
    model = _scene(seed=0)
    photo = Photo.of(np.rint(255 * _reference(_scene(seed=1)).clip(0, 1)).astype(np.uint8))
    checks, losses = [], {}
    for device in ["cpu", "cuda"] if gpu else ["cpu"]:
        image_error, gradient_error = _errors(model, device)
        losses[device] = _train(model, photo, device)
        checks += [
            Check(f"{device}: image against float64", image_error, 2 / 255),
            Check(f"{device}: gradient against differences", gradient_error, 0.01),
            Check(
                f"{device}: share of the loss left by {STEPS} steps",
                losses[device][-1] / losses[device][0],
                0.7,
            ),
        ]
    if gpu:
        checks.append(
            Check(
                "cuda: each step's loss against cpu", np.abs(losses["cuda"] / losses["cpu"] - 1).max(), 0.01
            )
        )
    return [check._replace(value=float(check.value)) for check in checks]


def _scene(seed: int) -> Mixture:
    """Splats and scoops of every tail, across the view and past its edges."""
    random = np.random.default_rng(seed)
    return Mixture(
        means=random.uniform((-1.6, -1.2, 2), (1.6, 1.2, 4), (COMPONENTS, 3)),
        log_scales=random.uniform(-2.5, -0.8, (COMPONENTS, 3)),
        quaternions=random.normal(size=(COMPONENTS, 4)),
        raw_opacities=random.uniform(-0.4, 1.5, COMPONENTS),
        log_nus=random.uniform(0, MAX_LOG_NU, COMPONENTS),
        harmonics=random.normal(0, 0.2, (COMPONENTS, 16, 3)),
        settings=RenderSettings(background=(0.1, 0.3, 0.5)),
    )


@np.errstate(invalid="ignore")  # a faint splat's footprint is NaN, and not used
def _reference(model: Mixture) -> np.ndarray:
    view = viewpoint(CAMERA, model.settings)
    rows = np.column_stack([array.reshape(len(model), -1) for array in model.arrays().values()])
    seen = [projected for projected, visible in (project_row(VARIANT, row, view) for row in rows) if visible]
    y, x = np.mgrid[: CAMERA.height, : CAMERA.width] + 0.5
    pixel = Pixel((0.0, 0.0, 0.0), np.ones_like(x))
    for splat, footprint in sorted(seen, key=lambda projected: projected.splat.depth):
        pixel = composite(VARIANT, splat, footprint.cut, whitened_offset(splat, Vec2(x, y)), pixel)
    return np.stack(over_background(VARIANT, pixel, Vec3(*model.settings.background)), axis=-1)


def _errors(model: Mixture, device: str) -> tuple[float, float]:
    """The largest in the image, and the largest relative one in a parameter array's gradient."""
    image, pullback = render_vjp(model, CAMERA, device)
    d_image = np.random.default_rng(0).normal(size=image.shape).astype(np.float32)
    step, errors = 1e-8, []  # so small that no pixel crosses a cut-off
    for name, array in pullback(d_image).arrays().items():
        gradient = on_host(array).astype(float)
        length = np.linalg.norm(gradient)
        ahead, behind = (
            _reference(replace(model, **{name: getattr(model, name) + side * step * gradient / length}))
            for side in (1, -1)
        )
        errors.append(abs(np.vdot(ahead - behind, d_image) / (2 * step * length) - 1))
    return np.abs(on_host(image) - _reference(model)).max(), np.max(errors)


def _train(model: Mixture, photo: Photo, device: str) -> np.ndarray:
    """The loss at each step."""
    backend, view, sky = open_backend(device), viewpoint(CAMERA, model.settings), model.settings.background
    tables, sums = empty_tables(backend.zeros, len(model)), backend.zeros((STEPS, LOSS_SUMS))
    pack(model, tables.parameters, backend.xp)
    for step in range(1, STEPS + 1):
        raster = backend.rasterise(backend.project(tables.parameters, len(model), [view]), sky)
        seen = backend.rasterise_backward(
            raster, backend.loss(raster.planes, photo, sky, LossWeights(0.2, 4.0), sums[step - 1])
        )
        motion = dynamics(1e-3, 1.0, burn_in=step <= STEPS // 2)
        settings = StepSettings(RATES, adam.factors(step), motion, Penalties(1e-5, 1e-5), 1.0, 0.0)
        backend.update(seen, tables, settings, step, seed=0)
    return on_host(sums).sum(axis=1)
