"""Sample a picture at arbitrary positions. Catmull-Rom interpolation keeps detail that bilinear blurs."""

import numba
import numpy as np
from numba.extending import register_jitable

from nsss.primitives.cache import keep_on_disk

HALF, ONE = np.float32(0.5), np.float32(1)


@register_jitable(fastmath={"contract"})
def _taps(position: np.float32, side: int) -> tuple[tuple[np.uint64, ...], tuple[np.float32, ...]]:
    """Along one axis, the four pixels around a position and their weights. Edge pixels repeat."""
    from_centres = position - HALF
    whole = int(from_centres + ONE) - 1
    t = from_centres - np.float32(whole)
    s, last = ONE - t, side - 1
    before, after = -HALF * t * s * s, -HALF * s * t * t
    pixels = max(whole - 1, 0), max(whole, 0), min(whole + 1, last), min(whole + 2, last)
    weights = before, s - before - before + after, t - after - after + before, after
    return (np.uint64(pixels[0]), np.uint64(pixels[1]), np.uint64(pixels[2]), np.uint64(pixels[3])), weights


@numba.njit(nogil=True, fastmath={"contract"})
def remap(
    source: np.ndarray,
    masked: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    colour: np.ndarray,
    ignored: np.ndarray,
) -> None:
    """Fill (n, 4) `colour` and (n,) `ignored` from four-byte pixels and a mask, which may be empty."""
    height, width, _ = source.shape
    for pixel in range(len(x)):
        ignored[pixel] = not (0 <= x[pixel] <= width and 0 <= y[pixel] <= height)  # NaN too
        at_x = min(x[pixel], np.float32(width)) if x[pixel] > 0 else np.float32(0)
        at_y = min(y[pixel], np.float32(height)) if y[pixel] > 0 else np.float32(0)
        (columns, across), (rows, down) = _taps(at_x, width), _taps(at_y, height)
        red = green = blue = alpha = HALF  # which rounds
        for j in range(4):
            for i in range(4):
                weight, row, column = down[j] * across[i], rows[j], columns[i]
                red += weight * np.float32(source[row, column, 0])
                green += weight * np.float32(source[row, column, 1])
                blue += weight * np.float32(source[row, column, 2])
                alpha += weight * np.float32(source[row, column, 3])
        for channel, level in enumerate((red, green, blue, alpha)):
            colour[pixel, channel] = min(max(np.int32(level), 0), 255)
        if masked.size:
            for row in rows:
                for column in columns:
                    ignored[pixel] |= masked[row, column]


keep_on_disk(remap, "capture/pixels")
