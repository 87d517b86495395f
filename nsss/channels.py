"""Pictures of a model's depth, coverage, tails and scoops, in colour scales."""

import math
from typing import Literal, TypeAlias, get_args

import numpy as np

from nsss.autodiff.channels import FEATURES, MEANS
from nsss.camera import Camera
from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.parameters import MAX_LOG_NU, Array, on_host
from nsss.rendering import Renderer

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
        channels = [channel] if channel == "rgb" else [channel, "alpha"]
        self._renderer = _AnyChannelRenderer(model, device, channels)

    def __call__(self, camera: Camera) -> np.ndarray:
        """The (height, width, 3) uint8 picture."""
        if self.channel == "rgb":
            return to_8_bit(self._renderer(camera)["rgb"])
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
            return on_host(self._renderer(camera)["rgb"])
        return self._values_and_coverage(camera)[0]

    def _values_and_coverage(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        maps = self._renderer(camera)
        values, coverage = on_host(maps[self.channel]), on_host(maps["alpha"])
        if self.channel not in MEANS:
            return values, coverage
        means = np.where(coverage >= MIN_COVERAGE, values, np.nan)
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


class _AnyChannelRenderer(Renderer):
    _offered = FEATURES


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
