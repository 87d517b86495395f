"""One frame on either back end, and the comparison of the two."""

from typing import NamedTuple

import numpy as np

from nsss.autodiff.loss import Penalties
from nsss.cpu.backend import CpuBackend
from nsss.optim import adam
from nsss.optim.sghmc import dynamics
from nsss.parameters import on_host
from nsss.primitives import LANES
from nsss.rendering import draw
from nsss.selftest import RATES
from nsss.stages.table import TABLE_COLUMNS, Tables, blocks_for, pack, unpack
from nsss.stages.update import StepSettings
from tests.scenes import random_photo, tilted_camera

CAMERA = tilted_camera(70, 45)
PHOTO = random_photo(CAMERA)


class Frame(NamedTuple):
    image: np.ndarray
    loss: float
    gradients: dict


def tables_of(backend, model, spare_blocks=1):
    blocks = blocks_for(len(model)) + spare_blocks
    tables = Tables(*(backend.zeros((blocks, columns, LANES)) for columns in TABLE_COLUMNS))
    pack(model, tables.parameters, backend.xp)
    return tables


def forward_and_backward(backend, tables, model, camera, photo):
    draw(backend, tables.parameters, len(model), camera, model.settings)
    backend.loss(photo, 0.2)
    backend.blend_backward()


def train_step(
    backend, tables, model, camera=CAMERA, photo=PHOTO, *, step=1, burn_in=False, lazy_colour=False
):
    forward_and_backward(backend, tables, model, camera, photo)
    motion = dynamics(1e-3, 10.0, burn_in=burn_in)
    settings = StepSettings(RATES, adam.factors(step), motion, Penalties(1e-5, 1e-5), 1.0, 0.0)
    backend.update(tables, settings._replace(lazy_colour=float(lazy_colour)), step, 7)


def frame_of(backend, model, camera, photo):
    forward_and_backward(backend, tables_of(backend, model), model, camera, photo)
    gradients = unpack(on_host(backend.project_backward()), len(model), 3).arrays()
    return Frame(on_host(backend.image()), backend.take_loss(), gradients)


def assert_matches_cpu(backend, model, camera, photo):
    """To float32's rounding, but for the odd pixel that lies right on a cut-off and falls the other way."""
    found, expected = (frame_of(each, model, camera, photo) for each in (backend, CpuBackend()))
    errors = np.abs(found.image - expected.image)
    assert errors.max() <= 2 / 255
    assert np.quantile(errors, 0.99) <= 5e-5
    assert abs(found.loss - expected.loss) <= 1e-5 * expected.loss
    for name, gradient in expected.gradients.items():
        assert np.linalg.norm(found.gradients[name] - gradient) <= 2e-3 * np.linalg.norm(gradient), name
    return found
