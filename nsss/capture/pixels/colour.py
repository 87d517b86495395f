"""Bring HDR and wide-gamut colour to sRGB. The curve is fixed, so that all photos agree about a surface.

Video, HEIF and AVIF all describe their colour by the numbers of ITU-T H.273.
"""

from functools import cache

import numpy as np

LINEAR, SRGB, PQ, HLG = 8, 13, 16, 18  # transfer functions. The others are close to sRGB's, and pass for it
BT709, UNSPECIFIED, BT2020, DCI_P3, DISPLAY_P3 = 1, 2, 9, 11, 12  # primaries
FROM_P3 = [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]]
TO_BT709 = {
    BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    DCI_P3: FROM_P3,
    DISPLAY_P3: FROM_P3,
}
WHITE_NITS = 203  # a white sheet of paper, by BT.2408
KNEE = 0.5  # brighter HDR light is squeezed, to leave room for highlights
PEAK, LEVELS = 4.0, 1 << 16  # the range of light that the output's table covers, and its length
ROWS_AT_ONCE = 32  # which stay in the cache


def passes_for_srgb(transfer: int, primaries: int) -> bool:
    return transfer not in (LINEAR, PQ, HLG) and primaries not in TO_BT709


def to_srgb(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """uint8 RGB or RGBA, from 8 or 16 bits of grey or RGB, with or without alpha."""
    if (signal := np.atleast_3d(signal)).shape[2] < 3:
        signal = signal[..., [0, 0, *range(signal.shape[2])]]
    is_deep = signal.dtype != np.uint8
    result = (signal >> 8 if is_deep else signal).astype(np.uint8)
    if passes_for_srgb(transfer, primaries):
        return result
    light = light_of(transfer)[:: 1 if is_deep else 257].copy()
    is_hdr = transfer in (PQ, HLG)
    matrix = TO_BT709.get(BT2020 if is_hdr and primaries == UNSPECIFIED else primaries, np.eye(3))
    to_level = (np.transpose(matrix) * (LEVELS - 1) / PEAK).astype(np.float32)
    for row in range(0, len(signal), ROWS_AT_ONCE):
        rows = np.s_[row : row + ROWS_AT_ONCE, :, :3]
        levels = light.take(signal[rows]) @ to_level
        result[rows] = _srgb(is_hdr).take(levels.astype(np.int32), mode="clip")
    return result


@cache
def light_of(transfer: int) -> np.ndarray:
    """The light of each 16-bit signal, by BT.2100's curves or sRGB's. White is 1."""
    light = signal = np.linspace(0, 1, 1 << 16)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
        light = nits / WHITE_NITS
    elif transfer == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = 1_000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2 / WHITE_NITS
    elif transfer != LINEAR:
        light = np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


@cache
def _srgb(is_hdr: bool) -> np.ndarray:
    light = np.linspace(0, PEAK, LEVELS)
    if is_hdr:
        light = np.where(light < KNEE, light, 1 - (1 - KNEE) * np.exp((KNEE - light) / (1 - KNEE)))
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded.clip(max=1)).astype(np.uint8)
