"""Pairs of 8-bit pictures, made with whole numbers so that they are the same everywhere."""

import numpy as np


def pair(height, width):
    """A render and a photo of the same pattern. The render has lost its grain, and is shifted by a pixel."""
    y, x, channel = np.indices((height, width + 1, 3))
    pattern = abs((x * (3 + channel) + y * y // 9) % 256 - 128) + 60 * ((x // 11 + y // 7) % 2)
    grain = (x * 7919 + y * 104729 + x * y * 31 + channel) % 41
    return pattern[:, 1:].astype(np.uint8), (pattern + grain)[:, :-1].astype(np.uint8)
