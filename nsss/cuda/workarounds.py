"""Every change that nsss makes to other libraries for numba-cuda's sake. None outlasts a compilation."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
from numba.cuda import dispatcher

_PATCHING = threading.Lock()


@contextmanager
def compiling_for(capability: tuple[int, int]) -> Iterator[None]:
    with _PATCHING, ExitStack() as undo:
        # numba-cuda asks the driver for the capability of each function that a kernel calls.
        # This can go when `compile_ptx` hands its `cc` on to them.
        undo.callback(setattr, dispatcher, "get_current_device", dispatcher.get_current_device)
        dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)

        # NumPy 2.5 dropped this alias. This can go when `numba.cuda.np.arrayobj` no longer overloads it.
        if "row_stack" not in vars(np):
            undo.callback(delattr, np, "row_stack")
            vars(np)["row_stack"] = np.vstack
        yield
