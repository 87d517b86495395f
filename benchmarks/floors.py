"""The least that each stage must move and compute: its inputs read once, and its outputs written once."""

from typing import NamedTuple

from benchmarks.operations import operations_on
from nsss.autodiff.blending import Moments
from nsss.autodiff.projection import Splat
from nsss.primitives import Vec3, flatten, unflatten
from nsss.stages.footprint import Footprint
from nsss.stages.table import BODY, HARMONICS, MEAN

WORD = 4
SPLAT, FOOTPRINT, MOMENTS, COLOUR = (
    WORD * len(flatten(unflatten(kind, range(100)))) for kind in (Splat, Footprint, Moments, Vec3)
)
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
    updated_words = components * (ADAM_TABLES * len(BODY) + len(MEAN)) + coloured * ADAM_TABLES * len(
        HARMONICS
    )
    return {
        "project": Work(
            components * WORD * len(BODY) + visible * (WORD * len(HARMONICS) + SPLAT + FOOTPRINT),
            (components - visible) * each.cull + visible * each.project,
        ),
        "bin": Work(visible * (FOOTPRINT + WORD), 0),
        "blend": Work(visible * SPLAT + pixels * COLOUR, blends * each.blend),
        "loss": Work(pixels * (2 * COLOUR + WORD), 3 * pixels * each.loss),
        "blend_backward": Work(
            visible * (SPLAT + MOMENTS) + 2 * pixels * COLOUR, blends * each.blend_backward
        ),
        "update": Work(
            2 * WORD * updated_words + visible * MOMENTS,
            components * each.update_body + visible * each.project_backward + coloured * each.update_colour,
        ),
    }
