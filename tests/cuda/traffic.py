"""The bytes that kernels move through global memory, counted while the emulator runs a step."""

from dataclasses import replace

from nsss.autodiff.blending import Moments
from nsss.cuda.backend import CudaBackend
from nsss.primitives import flatten, unflatten
from tests.cuda.emulator.cupy import traffic
from tests.cuda.emulator.state import Access
from tests.cuda.frames import CAMERA, tables_of, train_step
from tests.scenes import random_model

COMPONENTS = 512
MOMENT_BYTES = 4 * len(flatten(unflatten(Moments, range(100))))


def _backend_after_a_step(*, visible, lazy_colour):
    backend, model = CudaBackend(), random_model(CAMERA, COMPONENTS, opacities=(0.05, 0.2), overhang=0)
    if not visible:
        model.settings = replace(model.settings, near=1e3)
    traffic.clear()
    train_step(backend, tables_of(backend, model), model, lazy_colour=lazy_colour)
    assert backend._lists.by_depth.length.get()[0] == COMPONENTS * visible
    return backend


def bytes_per_component(*, visible, lazy_colour):
    """For each of the two kernels with a thread for each component: (read, written)."""
    _backend_after_a_step(visible=visible, lazy_colour=lazy_colour)
    return {
        name: tuple(int(traffic[name][kind]) // COMPONENTS for kind in (Access.READ, Access.WRITE))
        for name in ("project", "update")
    }


def atomics_per_pair():
    """Atomic instructions, each of which adds all of a splat's moments, for each splat in a tile's list."""
    pairs = _backend_after_a_step(visible=True, lazy_colour=True)._lists.starts.get()[-1]
    return traffic["blend_backward"][Access.ATOMIC] / MOMENT_BYTES / pairs
