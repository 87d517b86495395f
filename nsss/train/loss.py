"""A step's loss: L1, L2 and SSIM against the photo, or a function of the user's."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from nsss.autodiff.loss import LossWeights
from nsss.capture import View
from nsss.devices import open_backend
from nsss.errors import NsssError
from nsss.parameters import Array, on_host
from nsss.rendering import planes_gradient
from nsss.stages.backend import LOSS_SUMS, Backend
from nsss.train.additions import OWN, SSIM_WEIGHT
from nsss.train.state import State
from nsss.train.views import Batch, TrainingView

LossFunction: TypeAlias = Callable[[dict[str, Array], TrainingView], tuple[float, Mapping[str, Array]]]

LOSS_INTERVAL = 20  # steps between two readings of the loss, each of which waits for a GPU


def photo_loss(image: Array, view: View | TrainingView) -> tuple[float, Array]:
    """The built-in loss of a (height, width, 3) image against a view's photo, and its gradient by the image.

    A trainer's view brings the step's background and weights, with which the gradient discounts transients.
    Any other view gets black and the default weights, and an exact gradient.
    """
    photo, backend = view.photo(), open_backend("cpu" if isinstance(image, np.ndarray) else "cuda")
    height, width, _ = photo.texels.shape
    if image.shape != (height, width, 3):
        raise ValueError(
            f"the image has the shape {image.shape}, but the camera of {view.name} is {width}×{height}"
        )
    planes = backend.zeros((3, height + -height % backend.padding, width + -width % backend.padding))
    planes[:, :height, :width], sums = image.transpose(2, 0, 1), backend.zeros((LOSS_SUMS,))
    if isinstance(view, TrainingView):
        background, weights = view.background, view.weights
    else:
        background, weights = (0.0, 0.0, 0.0), LossWeights(SSIM_WEIGHT, OWN.squared_weight)
    d_planes = backend.loss(planes, photo, background, weights, sums)
    return float(sums.sum()), backend.xp.stack(list(d_planes[:, :height, :width]), axis=-1)


class Loss:
    """Gives each step's gradient, and keeps the `recent` mean of the values."""

    def __init__(self, backend: Backend, state: State, function: LossFunction | None) -> None:
        self._backend, self._state, self.function = backend, state, function
        self._sums, self._photos = backend.zeros((LOSS_SUMS,)), 0
        self.recent = math.nan

    def gradient(self, planes: Array, batch: Batch) -> Array:
        view, depth_unit = batch.own, 1 / self._state.normalisation.scale
        if self.function is None:
            d_planes = self._backend.loss(planes, view.photo(), view.background, view.weights, self._sums)
        else:
            result = self.function(self._backend.variant.channels.maps(planes, view.camera, depth_unit), view)
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
                raise TypeError('a loss must return its value and gradients: value, {"rgb": d_rgb}')
            d_planes = planes_gradient(self._backend, planes, view.camera, result[1], depth_unit)
            # Adam would pass over a gradient that is not finite, and learn less without a word.
            self._sums[0] += float(result[0]) if self._backend.xp.isfinite(d_planes).all() else math.nan
        self._photos += len(batch.indices)
        return d_planes

    def read_if_due(self, steps: int) -> bool:
        """Renew `recent` after the first step, each twentieth and the last. Stop a diverged run."""
        step = self._state.step
        if not (math.isnan(self.recent) or step == steps or step % LOSS_INTERVAL < self._photos):
            return False
        self.recent = (
            sum(self._state.team.allgather(float(on_host(self._sums).sum(dtype=float)))) / self._photos
        )
        self._sums.fill(0)
        self._photos = 0
        if not math.isfinite(self.recent):
            own = ", or check that your loss and its gradients are finite" if self.function else ""
            raise NsssError(
                f"Training diverged: the loss is {self.recent} at step {step:,}. Lower the rates{own}."
            )
        return True
