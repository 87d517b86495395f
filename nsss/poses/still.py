"""What the steps hand to one another."""

from collections.abc import Callable
from dataclasses import dataclass

# Told the step's name, how much of it is done, and how much there is (0 if that is unknown).
OnProgress = Callable[[str, int, int], object]

MIN_PHOTOS, MAX_PHOTOS = 3, 10_000
MOST = 0.8  # with a smaller share of the photos placed, something went wrong
MIN_SIDE = 32
JPEG_QUALITY = 95


@dataclass(frozen=True)
class Still:
    """A photo or a frame, saved upright in the new capture."""

    name: str  # its path from images/
    width: int
    height: int
    camera: str  # stills of one size with the same text here share a lens
    focal: float | None = None  # in pixels, if the file tells
    mask: str | None = None  # its path from masks/
