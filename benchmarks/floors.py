"""The least that each stage must move and compute: its inputs read once, and its outputs written once."""

from typing import NamedTuple

from benchmarks.operations import operations_on
from nsss.autodiff.compositing import GradientSums
from nsss.autodiff.projection import Splat
from nsss.primitives import Vec3, size_of
from nsss.stages.footprint import Footprint
from nsss.stages.table import GEOMETRY, HARMONICS, MEAN

WORD = 4
SPLAT, FOOTPRINT, SUMS, COLOUR = (WORD * size_of(kind) for kind in (Splat, Footprint, GradientSums, Vec3))
ADAM_TABLES = 3


class Work(NamedTuple):
    bytes: float
    operations: float

    def floor(self, peaks):
        """In seconds."""
        return max(self.bytes / peaks.bytes, self.operations / peaks.operations)


def work_of_stages(census, device, *, lazy_colour):
    (components, visible, pixels, blends), each = census, operations_on(device)
    coloured = visible if lazy_colour else components
    colour_words = len(HARMONICS) + (ADAM_TABLES - 1) * size_of(Vec3)  # only the constant has moments
    updated_words = components * (ADAM_TABLES * len(GEOMETRY) + len(MEAN)) + coloured * colour_words
    return {
        "project": Work(
            components * WORD * len(GEOMETRY) + visible * (WORD * len(HARMONICS) + SPLAT + FOOTPRINT),
            (components - visible) * each.cull + visible * each.project,
        ),
        "intersect_tiles": Work(visible * (FOOTPRINT + WORD), 0),
        "rasterise": Work(visible * SPLAT + pixels * COLOUR, blends * each.composite),
        "loss": Work(pixels * (2 * COLOUR + WORD), 3 * pixels * each.loss),
        "rasterise_backward": Work(
            visible * (SPLAT + SUMS) + 2 * pixels * COLOUR, blends * each.composite_backward
        ),
        "update": Work(
            2 * WORD * updated_words + visible * SUMS,
            components * each.update_geometry
            + visible * each.project_backward
            + coloured * each.update_colour,
        ),
    }
