"""How a capture's photos differ from the model: in exposure, in white balance and by vignetting."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nsss.camera import Camera

MARK_BYTES = 4


class Exposure(NamedTuple):
    gain: Sequence[float] = (1.0, 1.0, 1.0)  # on red, green and blue
    vignette: float = 0.0  # colours go as exp(−vignette · sin²θ) with the angle θ from the axis


NEUTRAL = Exposure()


@dataclass(frozen=True)
class Exposures:
    """Every camera gets the vignetting. One at a photo's very pose also gets that photo's gains."""

    vignette: float = 0.0
    gains: Mapping[bytes, tuple[float, ...]] = field(default_factory=dict, repr=False)  # by `pose_mark`

    def of(self, camera: Camera) -> Exposure:
        gain = self.gains.get(pose_mark(camera)) if self.gains else None
        return Exposure(gain or NEUTRAL.gain, self.vignette)

    def with_gains(self, cameras: Iterable[Camera], gains: Iterable[Sequence[float]]) -> "Exposures":
        added = {
            pose_mark(camera): tuple(map(float, gain)) for camera, gain in zip(cameras, gains, strict=True)
        }
        return Exposures(self.vignette, {**self.gains, **added})


def pose_mark(camera: Camera) -> bytes:
    """It does not change with the image's size, and gives no place away."""
    pose = np.append(camera.rotation, camera.translation).astype("<f4") + 0.0
    return hashlib.blake2s(pose.tobytes(), digest_size=MARK_BYTES).digest()
