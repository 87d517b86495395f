"""Which components show in any picture."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nsss.camera import Camera
from nsss.model import Mixture
from nsss.parameters import SH_CONSTANT, on_host
from nsss.rendering import render_vjp

MIN_PIXELS = 0.02  # a few levels of one pixel


def seen(model: Mixture, cameras: Iterable[Camera], device: str) -> np.ndarray:
    """The slope of a picture's sum along a component's colour is the number of pixels that it paints."""
    grey = replace(model, harmonics=np.zeros((len(model), 1, 3), np.float32))  # clamped colours have no slope
    shows = np.zeros(len(model), bool)
    for camera in cameras:
        image, pullback = render_vjp(grey, camera, device)
        slopes = on_host(pullback(np.ones(image.shape, np.float32)).harmonics[:, 0, 0])
        shows |= np.abs(slopes) >= MIN_PIXELS * SH_CONSTANT
    return shows
