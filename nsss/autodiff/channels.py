"""What the rasteriser composites. Each of its planes is a sum Σ w f, of splats' weights w and a feature f."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nsss.camera import Camera
from nsss.errors import NsssError
from nsss.parameters import Array
from nsss.primitives import Real, Vec3, log, maximum, select

# Each channel's features of a splat, in the order of the planes. The last two are only for looking at.
FEATURES = {
    "rgb": lambda splat: splat.colour,
    "alpha": lambda splat: [1.0],
    "depth": lambda splat: [splat.depth],
    "nu": lambda splat: [-log(maximum(splat.tau, 1e-4))],
    "scoops": lambda splat: [select(splat.opacity < 0, -1.0, 0.0)],
}
DIFFERENTIABLE = "rgb", "alpha", "depth"
MEANS = "depth", "nu"  # their sums are divided by alpha
MIN_COVERAGE = 1e-3  # a splat gives more, so below it there is nothing, or a scoop has taken it all away
MAX_PLANES = len(FEATURES) + 2


def listed(channels: Iterable[str]) -> list[str]:
    return [channels] if isinstance(channels, str) else list(channels)


@dataclass(frozen=True)
class Channels:
    names: tuple[str, ...] = ("rgb",)  # in the order of `FEATURES`

    @classmethod
    def of(cls, asked: Iterable[str], offered: Iterable[str] = DIFFERENTIABLE) -> "Channels":
        """Those that it takes to draw the ones asked for."""
        names = set(asked)
        if not names or not names <= set(offered):
            raise NsssError(f"The channels cannot be {asked!r}. Choose one or more of {', '.join(offered)}.")
        names |= {"alpha"} if names & set(MEANS) else set()
        return cls(tuple(name for name in FEATURES if name in names))

    def __len__(self) -> int:
        """The number of planes."""
        return len(self.names) + 2 * ("rgb" in self.names)

    def plane(self, name: str) -> int:
        """A channel's first."""
        return len(Channels(self.names[: self.names.index(name)]))

    def features(self, splat: Any) -> list[Real]:
        return [feature for name in self.names for feature in FEATURES[name](splat)]

    def features_backward(self, d_features: Sequence[Real]) -> tuple[Vec3, Real]:
        """The gradients of a splat's colour and depth."""
        d_colour = Vec3(*d_features[:3]) if "rgb" in self.names else Vec3(0.0, 0.0, 0.0)
        return d_colour, d_features[self.plane("depth")] if "depth" in self.names else 0.0

    def maps(self, planes: Array, camera: Camera, depth_unit: float = 1.0) -> dict[str, Array]:
        """New arrays from padded planes: (height, width, 3) for rgb, else (height, width)."""
        maps, planes = {}, planes[:, : camera.height, : camera.width]
        for name in self.names:
            if name == "rgb":
                maps[name] = planes[:3].transpose(1, 2, 0).copy()
            else:
                maps[name] = planes[self.plane(name)] * self._factor(name, planes, depth_unit)
        return maps

    def maps_backward(
        self,
        planes: Array,
        camera: Camera,
        d_maps: Mapping[str, Array],
        d_planes: Array,
        depth_unit: float = 1.0,
    ) -> None:
        """Add to `d_planes`, which starts as zeros."""
        planes, d_planes = (each[:, : camera.height, : camera.width] for each in (planes, d_planes))
        for name, d_map in d_maps.items():
            if name not in self.names:
                raise ValueError(f"there is a gradient for {name!r}, which is not among the channels drawn")
            if d_map.shape != (shape := planes.shape[1:] + (3,) * (name == "rgb")):
                raise ValueError(
                    f"the gradient of {name} has the shape {d_map.shape}, but {name} has {shape}"
                )
            if name == "rgb":
                d_planes[:3] = d_map.transpose(2, 0, 1)
                continue
            d_sum = d_map * self._factor(name, planes, depth_unit)
            d_planes[self.plane(name)] += d_sum
            if name in MEANS:
                d_planes[self.plane("alpha")] -= d_sum * planes[self.plane(name)] * self._factor(name, planes)

    def _factor(self, name: str, planes: Array, depth_unit: float = 1.0) -> Array:
        """What turns a plane into its map."""
        if name not in MEANS:
            return 1.0
        alpha = planes[self.plane("alpha")]
        covered = abs(alpha) >= MIN_COVERAGE
        return covered / (alpha + ~covered) * (depth_unit if name == "depth" else 1.0)
