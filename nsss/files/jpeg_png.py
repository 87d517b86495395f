"""Pixels as the bytes of a JPEG or PNG file."""

from typing import Any, Literal

import imageio.v3 as iio
import numpy as np


def encoded(pixels: np.ndarray, kind: Literal["JPEG", "PNG"], **options: Any) -> bytes:
    """`pixels` are (height, width, 3) uint8, and `options` are Pillow's."""
    # imageio's general "pillow" plugin would register a HEIF opener with Pillow, for the whole process.
    return iio.imwrite("<bytes>", pixels, plugin=f"{kind}-PIL", **options)
