"""A photo as training and scoring read it: four bytes a pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# The fourth byte is the pixel's alpha, except for its two lowest values.
IGNORED = 0  # masked, or outside the lens's image: counts for nothing
EMPTY = 1  # alpha 0: the background shows


@dataclass(frozen=True, eq=False)
class Photo:
    texels: (
        np.ndarray
    )  # (height, width, 4) uint8, C order: colour premultiplied by alpha, then the fourth byte

    @classmethod
    def of(
        cls, colour: np.ndarray, alpha: np.ndarray | None = None, mask: np.ndarray | None = None
    ) -> "Photo":
        """Pack uint8 premultiplied colour, uint8 alpha, and a mask that is True where pixels count."""
        texels = np.empty((*colour.shape[:2], 4), np.uint8)
        texels[..., :3] = colour
        texels[..., 3] = 255 if alpha is None else np.maximum(alpha, EMPTY)
        if mask is not None:
            texels[~mask] = IGNORED
        return cls(texels)

    @property
    def mask(self) -> np.ndarray:
        """(height, width), True where a pixel counts in the loss and the scores."""
        return self.texels[..., 3] != IGNORED

    @cached_property
    def counted_pixels(self) -> int:
        return int(np.count_nonzero(self.texels[..., 3]))

    @cached_property
    def has_alpha(self) -> bool:
        return bool(np.count_nonzero(self.texels[..., 3] == 255) < self.counted_pixels)

    def over(self, background: Sequence[float] = (0.0, 0.0, 0.0)) -> np.ndarray:
        """The (height, width, 3) uint8 picture over a colour in [0, 1]. Ignored pixels are black."""
        if not self.has_alpha:
            return self.texels[..., :3].copy()
        code = self.texels[..., 3:]
        uncovered = np.where(code == IGNORED, 0, np.where(code == EMPTY, 255, 255 - code))
        return (
            np.rint(self.texels[..., :3] + uncovered * np.array(background, np.float32))
            .clip(0, 255)
            .astype(np.uint8)
        )
