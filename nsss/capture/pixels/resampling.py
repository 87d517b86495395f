"""Undistorting and shrinking. A new pixel is ignored if any ignored pixel went into it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageFilter

from nsss.capture.lens import Lens, Size
from nsss.capture.projection import project

LANCZOS_REACH = 3  # in pixels of the smaller picture
MAP_NODES = 768  # along a lens map's longer side; between them a phone's lens strays by under 0.01 pixel
BAND_PIXELS = 131_072  # undistorted at a time, so that their positions stay in the cache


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
    """What `lens.pinhole` would have seen."""
    from nsss.capture.pixels.remap import (
        remap,  # Numba takes a while to import, and pinholes can do without it
    )

    (width, height), mode = lens.size, picture.colour.mode
    layout = "RGBX" if mode == "RGB" else mode
    source = np.frombuffer(picture.colour.tobytes("raw", layout), np.uint8).reshape(height, width, 4)
    masked = np.empty((0, 0), bool) if picture.ignored is None else np.array(picture.ignored, order="C")
    colour, ignored = np.empty((height * width, 4), np.uint8), np.empty(height * width, bool)
    lens_map, rows = _lens_map(lens), max(1, BAND_PIXELS // width)
    for top in range(0, height, rows):
        x, y = lens_map.sources(top, min(top + rows, height))
        remap(source, masked, x, y, colour[top * width :], ignored[top * width :])
    image = Image.frombytes(mode, lens.size, colour.data, "raw", layout)
    return Picture(image, ignored.reshape(height, width) if ignored.any() else None)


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
        turned_back = x_across * y_down - x_down * y_across <= 0
        radii = np.hypot(ray_x, ray_y)
        x[radii >= radii[turned_back].min(initial=np.inf)] = np.nan
        return _LensMap(lens.width, step, *(Image.fromarray(grid.astype(np.float32)) for grid in (x, y)))
