"""One view's results on either back end, and the comparison of the two."""

from typing import NamedTuple

import numpy as np

from nsss.autodiff.loss import LossWeights, Penalties
from nsss.devices import open_backend
from nsss.optim import adam
from nsss.optim.sghmc import dynamics
from nsss.selftest import RATES
from nsss.stages.backend import LOSS_SUMS
from nsss.stages.update import StepSettings
from tests.scenes import random_photo, tilted_camera
from tests.stages.driving import draw, image_of, loss_and_backward, read, tables_of

CAMERA = tilted_camera(70, 45)
PHOTO = random_photo(CAMERA)


class Results(NamedTuple):
    image: np.ndarray
    loss: float
    gradients: dict
    raster: tuple


def train_step(
    backend, tables, model, camera=CAMERA, photo=PHOTO, *, step=1, burn_in=False, lazy_colour=False, sums=None
):
    """Returns the raster."""
    raster = draw(backend, tables.parameters, len(model), camera, model.settings)
    sums = backend.zeros((LOSS_SUMS,)) if sums is None else sums
    seen = backend.rasterise_backward(
        raster, backend.loss(raster.planes, photo, model.settings.background, LossWeights(0.2, 3.0), sums)
    )
    motion = dynamics(1e-3, 10.0, burn_in=burn_in)
    settings = StepSettings(RATES, adam.factors(step), motion, Penalties(1e-5, 1e-5), 1.0, 0.0)
    backend.update(seen, tables, settings._replace(lazy_colour=float(lazy_colour)), step, 7)
    return raster


def results_of(backend, model, camera, photo):
    raster = draw(backend, tables_of(model, backend, 1).parameters, len(model), camera, model.settings)
    loss, seen = loss_and_backward(backend, raster, photo, model.settings.background)
    gradients = read(backend.project_backward(seen)[0], len(model)).arrays()
    return Results(image_of(raster, camera), loss, gradients, raster)


def assert_matches_cpu(backend, model, camera, photo):
    """To float32's rounding, but for the odd pixel that lies right on a cut-off and falls the other way."""
    cpu = open_backend("cpu", backend.variant)
    found, expected = (results_of(each, model, camera, photo) for each in (backend, cpu))
    errors = np.abs(found.image - expected.image)
    assert errors.max() <= 2 / 255
    assert np.quantile(errors, 0.99) <= 5e-5
    assert abs(found.loss - expected.loss) <= 1e-5 * expected.loss
    for name, gradient in expected.gradients.items():
        assert np.linalg.norm(found.gradients[name] - gradient) <= 2e-3 * np.linalg.norm(gradient), name
    return found
