"""Read a `Photo`'s four bytes a pixel inside a kernel."""

from nsss.photo import EMPTY, IGNORED
from nsss.primitives import Integer, Mask, Real, formula, select, to_float


@formula
def target(texel: Integer, channel: Integer, background: Real) -> tuple[Real, Mask]:
    """One channel of a little-endian int32 texel over the background, and whether the pixel counts."""
    code = texel >> 24
    uncovered = 255 - select(code == EMPTY, 0.0, to_float(code))
    value = (to_float((texel >> (8 * channel)) & 255) + uncovered * background) / 255
    counts = code != IGNORED
    return select(counts, value, 0.0), counts
