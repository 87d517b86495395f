"""Every adjoint against central differences, in float64."""

import importlib
import pkgutil
from functools import partial

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import nsss
from nsss import autodiff
from nsss.autodiff import (
    component,
    compositing,
    ellipse,
    harmonics,
    loss,
    perspective,
    projection,
)
from nsss.autodiff.channels import Channels
from nsss.autodiff.variant import Variant
from nsss.exposures import Exposure
from nsss.families import family_named
from nsss.primitives import Mat3, Vec2, Vec3, flatten, unflatten
from nsss.stages.projection import viewpoint
from tests.scenes import random_model, tilted_camera

CAMERA = tilted_camera()
CASES = {}


def checks(adjoint):
    """Register a function that yields the arguments of `gradcheck` for an adjoint."""
    return lambda cases: CASES.setdefault(adjoint, cases)


def normal(rng, kind, scale=1.0):
    return unflatten(kind, rng.normal(0, scale, 99))


def test_every_adjoint_has_a_case():
    names = [module.name for module in pkgutil.iter_modules(autodiff.__path__, "nsss.autodiff.")]
    members = [pair for name in names for pair in vars(importlib.import_module(name)).items()]
    assert {member for name, member in members if name.endswith("_backward")} == set(CASES) - {
        Channels.maps_backward
    }


@checks(component.rotation_matrix_backward)
def _(rng):
    yield component.rotation_matrix, component.rotation_matrix_backward, [normal(rng, component.Quaternion)]


@checks(component.principal_axes_backward)
def _(rng):
    arguments = normal(rng, Vec3), normal(rng, component.Quaternion)
    yield component.principal_axes, component.principal_axes_backward, arguments


@checks(component.signed_opacity_backward)
def _(rng):
    for raw in (rng.normal(size=5), 0.0, -3.0):
        yield component.signed_opacity, component.signed_opacity_backward, [raw]


@checks(component.tail_backward)
def _(rng):
    for log_nu in (rng.uniform(0, 9, 5), np.log(5000), -0.5, 9.5):
        yield component.tail, component.tail_backward, [log_nu]


@checks(ellipse.whiten_backward)
def _(rng):
    for blur in (0.0, 0.3):
        yield (
            partial(ellipse.whiten, blur=blur),
            lambda spread, d, blur=blur: ellipse.whiten_backward(spread, blur, d),
            [normal(rng, ellipse.Spread)],
        )


@checks(ellipse.blur_dimming_backward)
def _(rng):
    spread = normal(rng, ellipse.Spread)
    yield ellipse.blur_dimming, ellipse.blur_dimming_backward, [spread, ellipse.whiten(spread, 0.3)]


@checks(harmonics.basis_backward)
def _(rng):
    yield harmonics.basis, harmonics.basis_backward, [normal(rng, Vec3)]


@checks(harmonics.shade_backward)
def _(rng):
    dark_red = Vec3(-9.0, 3.0, 3.0)
    coefficients = dark_red, *(normal(rng, Vec3, 0.2) for _ in range(15))
    yield harmonics.shade, harmonics.shade_backward, [coefficients, normal(rng, Vec3)]


@checks(perspective.perspective_backward)
def _(rng):
    pinhole = viewpoint(CAMERA, nsss.RenderSettings()).pinhole
    for point in (Vec3(0.4, -0.3, 2.0), Vec3(3.0, 0.1, 2.0), Vec3(-3.0, 2.5, 2.0), Vec3(0.2, -3.0, 2.0)):
        yield (
            partial(perspective.perspective, pinhole=pinhole),
            lambda point, axes, d: perspective.perspective_backward(point, axes, pinhole, *d),
            [point, normal(rng, Mat3)],
        )


@checks(projection.vignetting_backward)
def _(rng):
    yield projection.vignetting, projection.vignetting_backward, [normal(rng, Vec3), 0.7]


def changed(view, change):
    """The viewpoint that a `ViewGradient`'s fields stand for."""
    rotation = Rotation.from_rotvec(change.rotation).as_matrix() @ np.array(view.rotation)
    return view._replace(
        rotation=unflatten(Mat3, rotation.flat),
        position=change.position,
        gain=change.gain,
        vignette=change.vignette,
    )


@checks(projection.project_backward)
def _(rng):
    def project(family, view, geometry, colours, change):
        return projection.project(family, geometry, colours, changed(view, change))

    def project_backward(family, view, geometry, colours, _, d_splat):
        return projection.project_backward(family, geometry, colours, view, d_splat)

    for settings in ({}, {"kernel": "gaussian", "blur": 0.3}, {"blur": 2.0, "compensate": True}):
        model = random_model(CAMERA, 1, seed=rng.integers(1000), overhang=0.4, nus=(1.1, 9), **settings)
        numbers = iter(np.concatenate([array.ravel() for array in model.arrays().values()]))
        view = viewpoint(CAMERA, model.settings, Exposure(rng.uniform(0.5, 2, 3), 0.8))
        yield (
            partial(project, family_named(model.settings.kernel), view),
            partial(project_backward, family_named(model.settings.kernel), view),
            [
                unflatten(component.Geometry, numbers),
                tuple(unflatten(Vec3, numbers) for _ in range(16)),
                projection.ViewGradient(Vec3(0.0, 0.0, 0.0), view.position, view.gain, view.vignette),
            ],
        )


@checks(compositing.composite_backward)
def _(rng):
    """With `initial_state` and `splat_gradient`, over a stack of splats at a handful of pixels."""
    pixels, background, cut = Vec2(*rng.normal(0, 1.5, (2, 12))), Vec3(0.2, 0.5, 0.9), 7.0

    def rasterise(variant, splats):
        pixel = compositing.Pixel((0.0,) * len(variant.channels), 1.0)
        for splat in splats:
            pixel = compositing.composite(
                variant, splat, cut, compositing.whitened_offset(splat, pixels), pixel
            )
        return compositing.over_background(variant, pixel, background)

    def rasterise_backward(variant, splats, d_features):
        state, gradients = compositing.initial_state(rasterise(variant, splats), d_features), []
        for splat in splats:
            offset, zeros = (
                compositing.whitened_offset(splat, pixels),
                normal(rng, compositing.GradientSums, 0),
            )
            state, shares = compositing.composite_backward(
                variant, splat, cut, offset, d_features, state, zeros
            )
            sums = unflatten(compositing.GradientSums, map(np.sum, flatten(shares)))
            gradients.append(compositing.splat_gradient(variant, splat, sums))
        return tuple(gradients)

    def splat(opacity, tau):
        shape = ellipse.Ellipse(rng.normal(0, 0.5), *rng.uniform(0.2, 0.8, 2))
        return projection.Splat(
            normal(rng, Vec2), shape, opacity, tau, Vec3(*rng.random(3)), rng.uniform(1, 3)
        )

    # Opacities past ±1 make sure that alpha is clipped at some pixels, and a run of them that some close.
    for opacities in ([-0.9, -0.7, 0.6, 0.95], [1.5, -1.5, 0.5, 0.5], [1.4, 1.4, 1.4, -0.8]):
        for kernel, channels in [
            ("student", ["rgb"]),
            ("gaussian", ["rgb", "depth"]),
            ("student", ["depth"]),
        ]:
            variant = Variant(family_named(kernel), Channels.of(channels))
            splats = tuple(map(splat, opacities, [1.0, 0.2, 0.01, 2e-4]))
            yield partial(rasterise, variant), partial(rasterise_backward, variant), [splats]


@checks(Channels.maps_backward)
def _(rng):
    channels, camera = Channels.of(["rgb", "depth"]), tilted_camera(3, 2)

    def maps_backward(planes, d_maps):
        d_planes = np.zeros_like(planes)
        channels.maps_backward(planes, camera, dict(zip(channels.names, d_maps, strict=True)), d_planes, 2.5)
        return d_planes

    planes = rng.uniform(0.2, 1, (len(channels), 3, 4))
    planes[channels.plane("alpha"), 0, :2] = 0, -0.4
    yield lambda planes: tuple(channels.maps(planes, camera, 2.5).values()), maps_backward, [planes]


@checks(loss.ssim_backward)
def _(rng):
    x, y, squares, product = map(np.mean, loss.window_terms(*rng.random((2, 9))))
    yield (
        lambda free: loss.ssim(loss.Window(free.x, y, free.squares, free.product)),
        lambda free, d: loss.ssim_backward(loss.Window(free.x, y, free.squares, free.product), d),
        [loss.WindowGradient(x, squares, product)],
    )


@checks(loss.pixel_loss_backward)
def _(rng):
    render, photo = rng.random((2, 7, 6))

    def blur(planes):
        kernel = np.outer(loss.WINDOW, loss.WINDOW)
        return type(planes)(*(ndimage.correlate(plane, kernel, mode="constant") for plane in planes))

    def total(x):
        return loss.pixel_loss(x, photo, blur(loss.window_terms(x, photo)), loss.LossWeights(0.2, 3.0)).sum()

    def total_backward(x, d_total):
        blurred = blur(loss.ssim_backward(blur(loss.window_terms(x, photo)), 1.0))
        return loss.pixel_loss_backward(x, photo, blurred, loss.LossWeights(0.2, 3.0), d_total)

    yield total, total_backward, [render]


@checks(loss.penalty_backward)
def _(rng):
    for raw_opacity in (-0.4, 1.3):
        yield (
            partial(loss.penalty, weights=loss.Penalties(0.3, 0.7)),
            lambda raw, log_scale, d: loss.penalty_backward(raw, log_scale, loss.Penalties(0.3 * d, 0.7 * d)),
            [raw_opacity, normal(rng, Vec3)],
        )


@pytest.mark.parametrize("adjoint", CASES, ids=lambda adjoint: adjoint.__name__)
def test_adjoint(adjoint):
    errors = [
        nsss.gradcheck(*case) for seed in range(3) for case in CASES[adjoint](np.random.default_rng(seed))
    ]
    assert max(errors) < 1e-6
