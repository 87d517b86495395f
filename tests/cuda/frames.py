"""Small scenes, and one frame of them on either back end."""

from typing import NamedTuple

import numpy as np

from nsss.camera import Camera
from nsss.parameters import Parameters, RenderSettings, on_host
from nsss.photo import Photo
from nsss.primitives import LANES
from nsss.stages.projection import viewpoint
from nsss.stages.table import COLUMNS, blocks_for, pack

BACKGROUND = (0.2, 0.5, 0.9)


class Frame(NamedTuple):
    image: np.ndarray
    loss: float
    gradients: np.ndarray  # (components, columns)


def camera_of(width, height):
    focal = max(width, height)
    return Camera(width, height, focal, 1.1 * focal, 0.45 * width, 0.55 * height)


def cloud(count, seed=0, *, scale=0.06, spread=1.5, opacity=1.0):
    """Splats and scoops of every shape and tail around (0, 0, 3), some of them out of sight."""
    random = np.random.default_rng(seed)
    arrays = (
        random.uniform(-1, 1, (count, 3)) * (spread, spread, 1) + (0, 0, 3),
        np.log(scale) + random.normal(0, 0.6, (count, 3)),
        random.normal(size=(count, 4)),
        opacity * random.uniform(-0.5, 1.5, count),
        random.uniform(0, np.log(10_000), count),
        random.normal(0, 0.3, (count, 16, 3)),
    )
    return Parameters(*(array.astype(np.float32) for array in arrays))


def photo_of(camera, *, alpha=False, mask=False):
    random = np.random.default_rng(1)
    shape = camera.height, camera.width
    opaque = random.choice([0, 1, 77, 255], shape).astype(np.uint8) if alpha else None
    colour = random.integers(0, 256, (*shape, 3)) * (opaque[..., None] / 255 if alpha else 1)
    return Photo.of(colour.astype(np.uint8), opaque, random.random(shape) < 0.7 if mask else None)


def table_of(backend, parameters):
    table = backend.zeros((blocks_for(len(parameters)), COLUMNS, LANES))
    pack(parameters, table, backend.xp)
    return table


def draw(backend, table, count, camera, settings=RenderSettings()):  # noqa: B008
    backend.project(table, count, viewpoint(camera, settings))
    backend.bin()
    backend.blend(BACKGROUND)


def as_rows(table):
    return on_host(table).transpose(0, 2, 1).reshape(-1, table.shape[1])


def frame_of(backend, parameters, camera, photo=None, settings=RenderSettings()):  # noqa: B008
    draw(backend, table_of(backend, parameters), len(parameters), camera, settings)
    backend.loss(photo or photo_of(camera), 0.2)
    backend.blend_backward()
    return Frame(on_host(backend.image()), backend.take_loss(), as_rows(backend.project_backward()))
