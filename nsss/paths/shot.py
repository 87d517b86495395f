"""A camera's move, which can be filmed at any length, rate and size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nsss.camera import Camera
from nsss.errors import NsssError
from nsss.paths.framing import posed, poses_of

FPS = 30.0
MAX_FRAMES = 100_000  # their files are numbered with five digits
MIN_FPS, MAX_FPS = 0.01, 1000.0


@dataclass(frozen=True, eq=False)
class Shot:
    cameras: Sequence[Camera]  # of one size, at equal intervals of time
    seconds: float
    fps: float = FPS
    closed: bool = False  # the first camera follows the last, so that the video loops

    def frames(self, max_size: int | None = None) -> list[Camera]:
        """A camera for each frame."""
        if not self.seconds * self.fps <= MAX_FRAMES + 0.5:
            raise NsssError(
                f"{self.seconds:g} seconds at {self.fps:g} frames a second are more than {MAX_FRAMES:,} "
                "frames. Lower --seconds or --fps."
            )
        count = max(1, round(self.seconds * self.fps))
        cameras = [camera.shrunk(max_size) for camera in self.cameras]
        if count == len(cameras):
            return cameras
        cameras += cameras[: self.closed]
        times = np.linspace(0, len(cameras) - 1, count, endpoint=not self.closed)
        positions, rotations = poses_of(cameras)
        focals = np.array([(camera.fx, camera.fy) for camera in cameras])
        positions, rotations, focals = (between(rows, times) for rows in (positions, rotations, focals))
        return [
            posed(centred(cameras[0].width, cameras[0].height, *focal), rotation, position)
            for focal, rotation, position in zip(focals, nearest_rotations(rotations), positions, strict=True)
        ]


def centred(width: int, height: int, fx: float, fy: float) -> Camera:
    return Camera(width, height, float(fx), float(fy), width / 2, height / 2)


def typical_lens(cameras: Sequence[Camera], up: np.ndarray) -> Camera:
    """The size and focal length of a capture's usual photo, turned upright if it is stored on its side."""
    camera = sorted(cameras, key=lambda c: (c.width, c.height, c.fx))[len(cameras) // 2]
    alike = [c.rotation for c in cameras if (c.width, c.height) == (camera.width, camera.height)]
    right, down, _ = np.median(np.abs(np.array(alike) @ up), axis=0)
    width, height = (camera.height, camera.width) if right > down + 0.2 else (camera.width, camera.height)
    focal = np.sqrt(camera.fx * camera.fy)
    return centred(width, height, focal, focal)


def between(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Rows at fractional indices."""
    before = places.astype(int)
    after = np.minimum(before + 1, len(rows) - 1)
    return rows[before] + ((rows[after] - rows[before]).T * (places - before)).T


def nearest_rotations(matrices: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right
