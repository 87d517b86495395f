"""The bytes that kernels move through global memory, counted while the emulator runs a step."""

from dataclasses import replace

from nsss.autodiff.compositing import GradientSums
from nsss.primitives import size_of
from tests.cuda.comparing import CAMERA, train_step
from tests.cuda.emulator.cupy import traffic
from tests.cuda.emulator.state import Access
from tests.scenes import random_model
from tests.stages.driving import backend_on, tables_of

COMPONENTS = 512
SUM_BYTES = 4 * (size_of(GradientSums) - 1)  # without depth


def _lists_of_a_step(*, visible, lazy_colour):
    backend, model = (
        backend_on("cuda", view_gradients=False),
        random_model(CAMERA, COMPONENTS, opacities=(0.05, 0.2), overhang=0),
    )
    if not visible:
        model.settings = replace(model.settings, near=1e3)
    traffic.clear()
    lists = train_step(backend, tables_of(model, backend, 1), model, lazy_colour=lazy_colour).lists
    assert lists.by_depth.length.get()[0] == COMPONENTS * visible
    return lists


def bytes_per_component(*, visible, lazy_colour):
    """For each of the two kernels with a thread for each component: (read, written)."""
    _lists_of_a_step(visible=visible, lazy_colour=lazy_colour)
    return {
        name: tuple(int(traffic[name][kind]) // COMPONENTS for kind in (Access.READ, Access.WRITE))
        for name in ("project", "update")
    }


def atomics_per_pair():
    """Atomic instructions, each of which adds all of a splat's sums, for each splat in a tile's list."""
    pairs = _lists_of_a_step(visible=True, lazy_colour=True).starts.get()[-1]
    return traffic["rasterise_backward"][Access.ATOMIC] / SUM_BYTES / pairs
