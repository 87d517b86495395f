"""Where a lens sends each ray, by COLMAP's own projection."""

import ctypes
import importlib
import signal
import threading
from functools import cache
from types import ModuleType

import numpy as np

from nsss.capture.lens import COLMAP_MODELS, OPENCV_K4, Lens
from nsss.errors import NsssError

# The logging library inside pycolmap takes these over as it is imported.
SEIZED_SIGNALS = ["SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGTERM"]
_importing = threading.Lock()


def project(lens: Lens, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixel positions of the rays (x, y, 1): NaN where the lens has none."""
    if lens.model == OPENCV_K4:
        k1, k2, k3, k4, p1, p2 = lens.distortion
        r2 = x * x + y * y
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)))
        u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        v = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    else:
        # A unit focal length also serves models that have only one, after a resize made fx and fy differ.
        pinhole = [1.0, 0.0, 0.0] if COLMAP_MODELS[lens.model].startswith("f ") else [1.0, 1.0, 0.0, 0.0]
        camera = import_pycolmap().Camera(
            model=lens.model, width=1, height=1, params=[*pinhole, *lens.distortion]
        )
        rays = np.column_stack([x.ravel(), y.ravel(), np.ones(x.size)])
        u, v = camera.img_from_cam(rays).T.reshape(2, *x.shape)
    return u * lens.fx + lens.cx, v * lens.fy + lens.cy


@cache
def import_pycolmap() -> ModuleType:
    """Import pycolmap, and put back the signal handlers that it replaces.

    This takes the C API, as signal.signal works on the main thread only and cannot restore faulthandler's.
    """
    get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
        ("PyOS_setsig", ctypes.pythonapi)
    )
    numbers = [getattr(signal, name) for name in SEIZED_SIGNALS if hasattr(signal, name)]
    with _importing:
        handlers = {number: get_handler(number) for number in numbers}
        try:
            return importlib.import_module("pycolmap")
        except ImportError as error:
            raise NsssError(f"needs pycolmap, which cannot be imported ({error})") from None
        finally:
            for number, handler in handlers.items():
                if get_handler(number) != handler:
                    set_handler(number, handler)
