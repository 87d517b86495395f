"""A box that an export is cropped to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nsss.errors import NsssError
from nsss.model import Mixture


@dataclass(frozen=True, eq=False)
class CropBox:
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, corners: Sequence[float]) -> "CropBox":
        """From x, y, z of one corner and then of the opposite one."""
        if np.size(corners) != 6 or np.isnan(corners).any():
            raise NsssError(
                "--crop needs six numbers: x,y,z of one corner of a box, then of the opposite one."
            )
        return cls(*np.sort(np.reshape(corners, (2, 3)), axis=0))

    def cropped(self, model: Mixture) -> Mixture:
        """The components whose centres lie inside."""
        points = model.origin + model.means
        inside = ((points >= self.low) & (points <= self.high)).all(axis=1)
        if not inside.any():
            low, high = (",".join(f"{x:.9g}" for x in at) for at in np.quantile(points, [0.1, 0.9], axis=0))
            raise NsssError(f"No component lies in the --crop box. Most of the model is within {low},{high}.")
        return model.subset(inside)

    def confined(self, model: Mixture) -> Mixture:
        """With the centres that a fit has nudged outside put back on the faces."""
        means = model.means.clip(self.low - model.origin, self.high - model.origin)
        return replace(model, means=means.astype(np.float32))
