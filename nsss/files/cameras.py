"""A few of a model's training cameras, as header comments. They say which way is up, and where to stand."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from nsss.camera import Camera
from nsss.limits import MAX_COORDINATE, MAX_PHOTO_SIDE

Posed = TypeVar("Posed")  # a camera, or a view

START = ["nsss", "camera"]
MOST_CAMERAS = 32  # enough to show a ring, and the header stays within the 10 kB that some viewers read


def kept_cameras(cameras: Sequence[Posed]) -> list[Posed]:
    """Those that a file keeps. A model without provenance gives away its split by this choice."""
    count = min(len(cameras), MOST_CAMERAS)
    return [cameras[index * len(cameras) // count] for index in range(count)]


def camera_comments(cameras: Sequence[Camera], origin: np.ndarray) -> list[str]:
    """Raises ValueError for a camera that could not be read back."""
    comments = [_comment(camera, origin) for camera in kept_cameras(cameras)]
    cameras_in(comments, origin)
    return comments


def cameras_in(comments: Sequence[str], origin: np.ndarray) -> tuple[Camera, ...]:
    """Raises ValueError for a faulty one."""
    lines = [words[2:] for words in map(str.split, comments) if words[:2] == START]
    return tuple(_camera(words, origin) for words in lines[:MOST_CAMERAS])


def _comment(camera: Camera, origin: np.ndarray) -> str:
    numbers = camera.width, camera.height, camera.fx, camera.fy, *(camera.centre - origin)
    axes = np.round(camera.rotation[:2], 5).ravel() + 0.0
    return " ".join([*START, *(f"{number:.6g}" for number in (*numbers, *axes))])


def _camera(words: list[str], origin: np.ndarray) -> Camera:
    try:
        numbers = np.array(words, np.float64)
        (width, height, fx, fy), (position, right, down) = numbers[:4].tolist(), numbers[4:].reshape(3, 3)
        has_size = 1 <= width <= MAX_PHOTO_SIDE and 1 <= height <= MAX_PHOTO_SIDE
        if not (has_size and min(fx, fy) > 0 and np.abs(numbers).max() <= MAX_COORDINATE):
            raise ValueError
        u, stretches, vh = np.linalg.svd([right, down, np.cross(right, down)])
        if np.abs(stretches - 1).max() > 0.02:
            raise ValueError
    except ValueError:
        found = " ".join(words)[:60]
        raise ValueError(f"camera is {found!r}, where a size, a lens and a pose were expected") from None
    rotation = u @ vh  # exactly orthogonal, or a far origin would magnify the rounding
    translation = -rotation @ (origin + position)
    return Camera(int(width), int(height), fx, fy, width / 2, height / 2, rotation, translation)
