"""A pinhole camera in COLMAP's conventions."""

from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Camera:
    """Looks along +z, with x right and y down. The top-left pixel's centre is (0.5, 0.5).

    A world point p lies at `rotation @ p + translation` in camera space.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))  # (3, 3) float64
    translation: np.ndarray = field(default_factory=lambda: np.zeros(3))  # (3,) float64

    def __post_init__(self) -> None:
        for name, shape in (("rotation", (3, 3)), ("translation", (3,))):
            object.__setattr__(self, name, np.asarray(getattr(self, name), np.float64).reshape(shape))

    @property
    def centre(self) -> np.ndarray:
        """Where the camera stands in the world."""
        return -self.translation @ self.rotation

    def resized(self, width: int, height: int) -> "Camera":
        """The same view, sampled by another number of pixels."""
        x, y = width / self.width, height / self.height
        return replace(
            self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y
        )

    def shrunk(self, max_size: int | None) -> "Camera":
        """The same view with its longer side at most `max_size` pixels. None or 0 keeps its size."""
        longer = max(self.width, self.height)
        if not max_size or longer <= max_size:
            return self
        width, height = (max(1, int(side * max_size / longer + 0.5)) for side in (self.width, self.height))
        return self.resized(width, height)

    def pixels_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 2) pixel positions and (n,) depths of (n, 3) world points."""
        local = points @ self.rotation.T + self.translation
        depths = local[:, 2]
        with np.errstate(divide="ignore", invalid="ignore"):
            return local[:, :2] / depths[:, None] * (self.fx, self.fy) + (self.cx, self.cy), depths

    def sees(self, points: np.ndarray) -> np.ndarray:
        """Which of the (n, 3) world points lie in front of the camera and inside its image."""
        return self.holds(*self.pixels_of(points))

    def holds(self, pixels: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """`sees`, from the results of `pixels_of`."""
        x, y = pixels.T
        return (depths > 0) & (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
