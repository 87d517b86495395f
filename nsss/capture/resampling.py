"""Undistorting and shrinking. A new pixel is ignored if any ignored pixel went into it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageFilter

from nsss.capture.lens import Lens, Size
from nsss.capture.projection import project

LANCZOS_REACH = 3  # in pixels of the smaller picture
MAP_NODES = 768  # along a lens map's longer side; between them a phone's lens strays by under 0.01 pixel
BAND_PIXELS = 16_384  # undistorted at a time, so that their sixteen taps each stay in the cache
MARGIN = 2  # the reach of a cubic beyond the picture's edge


@dataclass(frozen=True)
class Picture:
    colour: Image.Image  # RGB, or premultiplied RGBa
    ignored: np.ndarray | None  # (height, width) bool


def resized_mask(ignored: np.ndarray, size: Size) -> np.ndarray:
    """Ignored wherever an ignored pixel falls."""
    if ignored.shape[::-1] == size:
        return ignored
    return np.asarray(Image.fromarray(ignored.astype(np.float32)).resize(size, Image.Resampling.BOX)) > 0


def shrunk(picture: Picture, size: Size) -> Picture:
    if picture.colour.size == size:
        return picture
    colour = picture.colour.resize(size, Image.Resampling.LANCZOS)
    if picture.ignored is None:
        return Picture(colour, None)
    touched = Image.fromarray(resized_mask(picture.ignored, size)).convert("L")
    return Picture(colour, np.asarray(touched.filter(ImageFilter.BoxBlur(LANCZOS_REACH))) > 0)


def undistorted(picture: Picture, lens: Lens) -> Picture:
    """What `lens.pinhole` would have seen. Catmull-Rom interpolation keeps detail that bilinear blurs."""
    width, height = lens.size
    planes = [_padded(np.asarray(band)) for band in picture.colour.split()]
    masked = None if picture.ignored is None else _padded(picture.ignored)
    stride = width + 2 * MARGIN
    offsets = (np.arange(4)[:, None] * stride + np.arange(4)).reshape(16, 1)
    colour = np.empty((len(planes), height * width), np.uint8)
    ignored = np.empty(height * width, bool)
    lens_map = _lens_map(lens)
    rows = max(1, BAND_PIXELS // width)
    for top in range(0, height, rows):
        x, y = lens_map.sources(top, min(top + rows, height))
        band = slice(top * width, top * width + len(x))
        ignored[band] = ~((x >= 0) & (x <= width) & (y >= 0) & (y <= height))
        (first_column, across), (first_row, down) = _cubic_taps(x, width), _cubic_taps(y, height)
        taps = first_row * stride + first_column + offsets
        weights = (down[:, None] * across).reshape(16, -1)
        for plane, result in zip(planes, colour, strict=True):
            levels = np.einsum("tn,tn->n", plane.take(taps, mode="wrap").astype(np.float32), weights)
            result[band] = (levels + 0.5).clip(0, 255)
        if masked is not None:
            ignored[band] |= masked.take(taps, mode="wrap").any(axis=0)
    bands = [Image.fromarray(plane.reshape(height, width)) for plane in colour]
    return Picture(
        Image.merge(picture.colour.mode, bands), ignored.reshape(height, width) if ignored.any() else None
    )


def _padded(plane: np.ndarray) -> np.ndarray:
    return np.pad(plane, MARGIN, mode="edge").ravel()


def _cubic_taps(positions: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the first of the four padded pixels around each position, and their (4, n) weights."""
    from_centres = np.fmin(np.fmax(positions, 0), side) - 0.5  # unlike clip, these replace NaN
    whole = np.floor(from_centres)
    t = from_centres - whole
    s = 1 - t
    weights = [-0.5 * t * s * s, 1 + t * t * (1.5 * t - 2.5), 1 + s * s * (1.5 * s - 2.5), -0.5 * s * t * t]
    return whole.astype(np.intp) + (MARGIN - 1), np.stack(weights)


@dataclass(frozen=True)
class _LensMap:
    """Where undistorted pixels come from, on a grid of every `step`th pixel that overhangs the picture."""

    width: int
    step: int
    x: Image.Image
    y: Image.Image

    def sources(self, top: int, bottom: int) -> list[np.ndarray]:
        """The x and the y of each pixel in some rows."""
        box = (1, 1 + top / self.step, 1 + self.width / self.step, 1 + bottom / self.step)
        size = (self.width, bottom - top)
        return [
            np.asarray(grid.resize(size, Image.Resampling.BILINEAR, box)).ravel() for grid in (self.x, self.y)
        ]


@lru_cache(maxsize=16)
def _lens_map(lens: Lens) -> _LensMap:
    step = -(-max(lens.size) // MAP_NODES)
    columns, rows = ((np.arange(side // step + 3) - 0.5) * step for side in lens.size)
    ray_x, ray_y = np.meshgrid((columns - lens.cx) / lens.fx, (rows - lens.cy) / lens.fy)
    with np.errstate(all="ignore"):  # wild coefficients overflow, and those pixels have no source
        x, y = project(lens, ray_x, ray_y)
        # Far enough out, a polynomial lens folds back and would fetch the picture's middle a second time.
        (x_down, x_across), (y_down, y_across) = np.gradient(x), np.gradient(y)
        folded = x_across * y_down - x_down * y_across <= 0
        radii = np.hypot(ray_x, ray_y)
        x[radii >= radii[folded].min(initial=np.inf)] = np.nan
        return _LensMap(lens.width, step, *(Image.fromarray(grid.astype(np.float32)) for grid in (x, y)))
