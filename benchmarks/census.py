"""How much a view has to draw, whatever the tiles or the device."""

from typing import NamedTuple

import numpy as np

from nsss.autodiff.compositing import Pixel, composite, is_open, whitened_offset
from nsss.autodiff.projection import Splat
from nsss.autodiff.variant import Variant
from nsss.families import family_named
from nsss.primitives import Vec2, Vec3, flatten, unflatten
from nsss.stages.projection import project_row, viewpoint
from nsss.stages.table import HARMONICS

GRID = 12  # this many pixels across and down stand for all


class Census(NamedTuple):
    components: float
    visible: float
    pixels: float
    blends: float  # of one splat into one pixel that lies in its footprint and is still open


def census(model, cameras):
    """The mean over the cameras."""
    geometry = [
        model.origin + model.means,
        model.log_scales,
        model.quaternions,
        model.raw_opacities,
        model.log_nus,
    ]
    columns = [*np.column_stack(geometry).T.copy(), *[0.0] * len(HARMONICS)]
    with np.errstate(all="ignore"):  # the splat of a component behind the camera is meaningless
        return Census(*np.mean([_of_view(columns, camera, model.settings) for camera in cameras], axis=0))


def _of_view(columns, camera, settings):
    variant = Variant(family_named(settings.kernel))
    (splat, (cut, box)), visible = project_row(variant, columns, viewpoint(camera, settings))
    in_order = np.flatnonzero(visible)[np.argsort(splat.depth[visible])]
    blends, places = [], (np.arange(GRID) + 0.5) / GRID
    for y in np.floor(places * camera.height):
        in_row = in_order[((box.top <= y) & (y <= box.bottom))[in_order]]
        splats = unflatten(Splat, (np.broadcast_to(field, visible.shape)[in_row] for field in flatten(splat)))
        for x in np.floor(places * camera.width):
            offset = whitened_offset(splats, Vec2(x + 0.5, y + 0.5))
            passed = composite(
                variant, splats, cut[in_row], offset, Pixel(Vec3(0.0, 0.0, 0.0), 1.0)
            ).transmittance
            reaching = np.cumprod(np.append(1.0, passed[passed != 1]))[:-1]
            blends.append(np.logical_and.accumulate(is_open(reaching)).sum())
    pixels = camera.width * camera.height
    return len(visible), len(in_order), pixels, np.mean(blends) * pixels
