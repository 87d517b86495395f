"""Pictures of a model's depth, coverage, tails and scoops, blended by the renderer as colours are."""

import math
from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from nsss.camera import Camera
from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.parameters import MAX_LOG_NU, SH_CONSTANT, Array, on_host
from nsss.rendering import Renderer
from nsss.stages.table import HARMONICS, MEAN

Channel: TypeAlias = Literal["rgb", "depth", "alpha", "nu", "scoops"]

MIN_COVERAGE = 0.02  # below it, a pixel has no depth and no ν
DEPTH_PERCENTILES, DEPTH_MARGIN = (2, 98), 1.1

# Each colour scale, from its low end to its high one, as evenly spaced stops.
STOPS = {
    "depth": ["fff3b0", "f9a03f", "d1495b", "6a3d9a", "14285a"],
    "alpha": ["000000", "ffffff"],
    "nu": ["e8402a", "fdc14f", "8fd6a8", "3a9bd0", "2a3590"],
    "scoops": ["000000", "4a1486", "d6336c", "ff9f40", "fffbe0"],
}


def to_8_bit(image: Array) -> np.ndarray:
    levels = np.fmax(on_host(image), 0)  # unlike clip, it turns the NaN of an overflowed pixel black
    np.minimum(levels, 1, out=levels)
    levels *= 255
    return np.rint(levels, out=levels).astype(np.uint8)


class Painter:
    """Draws one channel of one model many times. One thread at a time.

    No colour scale changes between pictures. Depth's spans `depth_range`, which the first picture that shows
    anything sets, unless it has been set before.
    """

    def __init__(self, model: Mixture, channel: Channel = "rgb", device: str | None = None) -> None:
        if channel not in get_args(Channel):
            raise NsssError(f"There is no channel {channel!r}. Choose from {', '.join(get_args(Channel))}.")
        self.channel = channel
        self.depth_range: tuple[float, float] | None = None
        kind = _DepthRenderer if channel == "depth" else Renderer
        self._renderer = kind(model if channel == "rgb" else _recoloured(model, channel), device)

    def __call__(self, camera: Camera) -> np.ndarray:
        """The (height, width, 3) uint8 picture."""
        if self.channel == "rgb":
            return to_8_bit(self._renderer(camera))
        values, coverage = self._values_and_coverage(camera)
        picture = _colour_scale(self.channel).take(to_8_bit(self._on_scale(values)), axis=0)
        if self.channel in ("depth", "nu"):  # thin cover fades to black, as it does in a colour picture
            return to_8_bit(picture * (coverage.clip(0, 1) / 255)[..., None])
        return picture

    def values(self, camera: Camera) -> np.ndarray:
        """The float32 numbers behind the picture: (height, width, 3) for rgb, and otherwise (height, width).

        With w a component's signed weight in a pixel, alpha is Σw and scoops is −Σw over the scoops. Depth
        (along the camera's axis) and log ν are means weighted by w, and NaN where the pixel is empty.
        """
        if self.channel == "rgb":
            return on_host(self._renderer(camera))
        return self._values_and_coverage(camera)[0]

    def _values_and_coverage(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        sums, coverage, _ = on_host(self._renderer(camera)).transpose(2, 0, 1)
        if self.channel in ("alpha", "scoops"):
            return (coverage.copy() if self.channel == "alpha" else -sums), coverage
        means = sums / np.where(coverage >= MIN_COVERAGE, coverage, np.nan)
        # With negative weights, a mean can leave the range of what it averages.
        if self.channel == "nu":
            return np.exp(means.clip(0, MAX_LOG_NU)), coverage
        return np.maximum(means, 0), coverage

    def _on_scale(self, values: np.ndarray) -> np.ndarray:
        """Each value's place on the colour scale, from 0 to 1."""
        if self.channel == "nu":
            return 1 - 1 / np.sqrt(values)  # most of the scale goes to the tails that differ from a Gaussian
        if self.channel == "scoops":
            return np.sqrt(np.fmax(values, 0))
        if self.channel == "alpha":
            return values
        self.depth_range = self.depth_range or _range_of(values)
        near, far = self.depth_range or (1.0, 2.0)
        return np.log(np.maximum(values / near, 1)) / math.log(far / near)


class _DepthRenderer(Renderer):
    """Red is depth. It is affine in a component's centre, so each frame writes it straight into the table."""

    def __init__(self, model: Mixture, device: str | None) -> None:
        super().__init__(model, device)
        # A colour is an offset from 0.5, which would swallow the digits of a tiny scene's depths.
        self._unit = math.exp(np.median(on_host(model.log_scales))) if len(model) else 1.0

    def __call__(self, camera: Camera) -> Array:
        forward = camera.rotation[2] / (self._unit * SH_CONSTANT)
        offset = float(forward @ (self._origin - camera.centre)) - 0.5 / SH_CONSTANT
        terms = (self._table[:, column] * float(part) for column, part in zip(MEAN, forward, strict=True))
        self._table[:, HARMONICS.start] = sum(terms, offset)
        image = super().__call__(camera)
        image[..., 0] *= self._unit
        return image


def _recoloured(model: Mixture, channel: Channel) -> Mixture:
    """The model over black, with the channel's quantity as red and 1 as green. Neither is ever negative."""
    colours = np.zeros((len(model), 1, 3), np.float32)
    colours[..., 1] = 1
    if channel == "scoops":
        colours[:, 0, 0] = on_host(model.raw_opacities) < 0
    elif channel == "nu":
        gaussian = model.settings.kernel == "gaussian"
        colours[:, 0, 0] = MAX_LOG_NU if gaussian else on_host(model.log_nus).clip(0, MAX_LOG_NU)
    settings = replace(model.settings, background=(0.0, 0.0, 0.0))
    return replace(model, harmonics=(colours - 0.5) / SH_CONSTANT, settings=settings)


def _range_of(depths: np.ndarray) -> tuple[float, float] | None:
    shown = depths[depths > 0]
    if not shown.size:
        return None
    near, far = np.percentile(shown, DEPTH_PERCENTILES).tolist()
    return near / DEPTH_MARGIN, far * DEPTH_MARGIN


def _colour_scale(channel: Channel) -> np.ndarray:
    """(256, 3) uint8."""
    stops = np.array([list(bytes.fromhex(stop)) for stop in STOPS[channel]])
    places = np.linspace(0, len(stops) - 1, 256)
    levels = [np.interp(places, range(len(stops)), primary) for primary in stops.T]
    return np.rint(np.stack(levels, axis=1)).astype(np.uint8)
