"""Drive a back end through its protocol."""

import numpy as np

from nsss.autodiff.loss import LossWeights
from nsss.autodiff.variant import Variant
from nsss.devices import open_backend
from nsss.families import family_named
from nsss.parameters import Parameters, on_host
from nsss.primitives import LANES
from nsss.rendering import planes_gradient
from nsss.stages.backend import LOSS_SUMS
from nsss.stages.projection import viewpoint
from nsss.stages.table import empty_tables, pack, unpack


def backend_on(device, kernel="student", **switches):
    return open_backend(device, Variant(family_named(kernel), **{"view_gradients": True} | switches))


def tables_of(model, backend, spare_blocks=0):
    tables = empty_tables(backend.zeros, len(model) + spare_blocks * LANES)
    pack(model, tables.parameters, backend.xp)
    return tables


def read(table, count) -> Parameters:
    return unpack(on_host(table), count, sh_degree=3)


def draw(backend, table, count, camera, settings):
    return backend.rasterise(
        backend.project(table, count, [viewpoint(camera, settings)]), settings.background
    )


def image_of(raster, camera):
    return np.stack(list(on_host(raster.planes)[:3, : camera.height, : camera.width]), axis=-1)


def backward(backend, raster, camera, d_image):
    return backend.rasterise_backward(
        raster, planes_gradient(backend, raster.planes, camera, {"rgb": d_image})
    )


def loss_and_backward(backend, raster, photo, background, ssim_weight=0.2, squared_weight=0.0):
    sums = backend.zeros((LOSS_SUMS,))
    seen = backend.rasterise_backward(
        raster, backend.loss(raster.planes, photo, background, LossWeights(ssim_weight, squared_weight), sums)
    )
    return float(on_host(sums).sum(dtype=float)), seen
