"""A photo's depth map by plane-sweep stereo with semi-global matching (Hirschmüller, 2008)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, uniform_filter

from nsss.camera import Camera
from nsss.photo import IGNORED, Photo
from nsss.primitives.cache import keep_on_disk

PLANES = 80
MIN_CONTRAST = 4.0  # grey levels: below this, texture is taken for noise
COLOUR_WEIGHT = 1 / 60  # of a grey level, against a standard deviation of the local texture
MAX_COST, UNSEEN_COST = 2.0, 1.3  # any less for the second, and rays would end where no other photo looks
SLOPE_COST, JUMP_COST = 0.5, 4.0  # between neighbouring pixels: of one plane's difference, and of any more


class Thumbnail(NamedTuple):
    camera: Camera
    features: np.ndarray  # (height, width, 4) float32: normalised texture, then weighted colour
    texels: np.ndarray

    @classmethod
    def of(cls, camera: Camera, photo: Photo, size: int) -> "Thumbnail":
        small = camera.shrunk(size)
        # As CMYK, Pillow averages all four bytes alike.
        image = Image.frombuffer("CMYK", (camera.width, camera.height), photo.texels, "raw", "CMYK", 0, 1)
        texels = np.asarray(image.resize((small.width, small.height), Image.Resampling.BOX))
        colour = texels[..., :3].astype(np.float32)
        grey = colour.mean(axis=2)
        detail = grey - gaussian_filter(grey, 2.0)
        texture = detail / np.sqrt(gaussian_filter(detail * detail, 2.0) + MIN_CONTRAST**2)
        features = np.dstack([texture, colour * (COLOUR_WEIGHT / 3)])
        features[texels[..., 3] == IGNORED] = np.nan
        return cls(small, features, texels)


def inverse_depths(
    own: Thumbnail, others: Sequence[Thumbnail], nearest: float, farthest: float
) -> np.ndarray:
    """(height, width), between those of the two depths. With no other photo, they are NaN."""
    planes = np.linspace(1 / farthest, 1 / nearest, PLANES)
    if not others:
        return np.full(own.texels.shape[:2], np.nan)
    best, second = np.full((2, *own.texels.shape[:2], PLANES), MAX_COST, np.float32)
    for other in others:
        # A pixel p at the inverse depth w lies at A p + w b in the other photo, in homogeneous coordinates.
        lens, rotation = _intrinsics(other.camera), other.camera.rotation
        to_ray = lens @ rotation @ own.camera.rotation.T @ np.linalg.inv(_intrinsics(own.camera))
        shifts = np.outer(lens @ rotation @ (own.camera.centre - other.camera.centre), planes)
        _keep_best_two(own.features, other.features, to_ray.astype("f4"), shifts.astype("f4"), best, second)
    # Two of the photos will do, since the point may be hidden from the others.
    costs = uniform_filter((best + second) / 2 if len(others) > 1 else best, (3, 3, 1))
    totals = np.zeros_like(costs)
    for across in (False, True):
        _add_paths(costs, totals, across)

    middle = totals.argmin(axis=2)[..., None]
    before, at, after = (
        np.take_along_axis(totals, (middle + i).clip(0, PLANES - 1), 2)[..., 0] for i in (-1, 0, 1)
    )
    places = middle[..., 0] + (before - after) / (2 * np.maximum(before + after - 2 * at, 1e-6))
    return np.interp(places, np.arange(PLANES), planes)


def _intrinsics(camera: Camera) -> np.ndarray:
    """To array indices, in which the first pixel's centre is 0."""
    return np.array([[camera.fx, 0, camera.cx - 0.5], [0, camera.fy, camera.cy - 0.5], [0, 0, 1]])


def _compiled(function: Callable[..., None]) -> Any:
    kernel = numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp"})
    keep_on_disk(kernel, "start")
    return kernel


@_compiled
def _keep_best_two(
    own: np.ndarray,
    other: np.ndarray,
    to_ray: np.ndarray,
    shifts: np.ndarray,
    best: np.ndarray,
    second: np.ndarray,
) -> None:
    last_row, last_column = other.shape[0] - 1, other.shape[1] - 1
    for row in range(own.shape[0]):
        for column in range(own.shape[1]):
            u, v = np.float32(column), np.float32(row)
            ray_x = to_ray[0, 0] * u + to_ray[0, 1] * v + to_ray[0, 2]
            ray_y = to_ray[1, 0] * u + to_ray[1, 1] * v + to_ray[1, 2]
            ray_z = to_ray[2, 0] * u + to_ray[2, 1] * v + to_ray[2, 2]
            for plane in range(PLANES):
                z, cost = ray_z + shifts[2, plane], np.float32(UNSEEN_COST)
                x, y = (ray_x + shifts[0, plane]) / z, (ray_y + shifts[1, plane]) / z
                if z > 0 and 0 <= x < last_column and 0 <= y < last_row:
                    left, top, total = np.uint32(x), np.uint32(y), np.float32(0)
                    across, down = x - np.float32(left), y - np.float32(top)
                    right, bottom = left + np.uint32(1), top + np.uint32(1)
                    for k in range(4):
                        upper = other[top, left, k] + across * (other[top, right, k] - other[top, left, k])
                        lower = other[bottom, left, k] + across * (
                            other[bottom, right, k] - other[bottom, left, k]
                        )
                        total += abs(upper + down * (lower - upper) - own[row, column, k])
                    cost = total if total == total else cost  # a masked pixel is NaN
                so_far = best[row, column, plane]
                second[row, column, plane] = min(second[row, column, plane], max(so_far, cost))
                best[row, column, plane] = min(so_far, cost)


@_compiled
def _add_paths(costs: np.ndarray, totals: np.ndarray, across: bool) -> None:
    """Add the least cost of a path of depths to each pixel, from either end of its row or column."""
    lines, length = (costs.shape[0], costs.shape[1]) if across else (costs.shape[1], costs.shape[0])
    before, now = np.empty(PLANES + 2, np.float32), np.empty(PLANES + 2, np.float32)
    for line in range(2 * lines):
        before[:], least = 0, np.float32(0)
        for place in range(length):
            place = place if line & 1 else length - 1 - place
            row, column = (line >> 1, place) if across else (place, line >> 1)
            before[0], before[PLANES + 1] = before[1], before[PLANES]
            for plane in range(PLANES):
                beside = min(before[plane], before[plane + 2]) + np.float32(SLOPE_COST)
                way = min(before[plane + 1], beside, least + np.float32(JUMP_COST)) - least
                now[plane + 1] = costs[row, column, plane] + way
            least = now[1]
            for plane in range(PLANES):
                least, before[plane + 1] = min(least, now[plane + 1]), now[plane + 1]
                totals[row, column, plane] += now[plane + 1]
