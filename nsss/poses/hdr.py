"""Bring HDR video down to ordinary colour. The curve is fixed, so that all frames agree about a surface."""

from functools import cache

import numpy as np

PQ, HLG = 16, 18  # the numbers of the transfer functions in H.273
WHITE_NITS = 203  # a white sheet of paper, by BT.2408
KNEE = 0.5  # brighter light is squeezed, to leave room for highlights
PEAK, LEVELS = 4.0, 1 << 16  # the range of light that the output's table covers, and its length
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
ROWS_AT_ONCE = 32  # which stay in the cache


def tone_mapped(signal: np.ndarray, transfer: int) -> np.ndarray:
    """(height, width, 3) uint8 sRGB, from uint16 BT.2020 colour."""
    result = np.empty(signal.shape, np.uint8)
    to_level = BT2020_TO_BT709.T * np.float32((LEVELS - 1) / PEAK)
    for row in range(0, len(signal), ROWS_AT_ONCE):
        rows = slice(row, row + ROWS_AT_ONCE)
        levels = _light(transfer).take(signal[rows]) @ to_level
        _srgb().take(levels.astype(np.int32), mode="clip", out=result[rows])
    return result


@cache
def _light(transfer: int) -> np.ndarray:
    """BT.2100's curves, for each 16-bit signal. White is 1."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1_000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    return (nits / WHITE_NITS).astype(np.float32)


@cache
def _srgb() -> np.ndarray:
    light = np.linspace(0, PEAK, LEVELS)
    light = np.where(light < KNEE, light, 1 - (1 - KNEE) * np.exp((KNEE - light) / (1 - KNEE)))
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)
