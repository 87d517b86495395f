"""Where the cameras stand, and what they see."""

import math

import numpy as np

from nsss.camera import Camera
from nsss.sample.diorama import UP, Diorama

TARGET = np.array([0.1, 0.0, 0.8])
DISTANCE = 7.6
FOCAL_LENGTH = 1.22  # in widths of the largest 4:3 rectangle that fits the photo
EDGE_CONTRAST = 14  # of 255: a pixel that differs this much from a neighbour gets more rays
# Offsets from a pixel's centre. With the centre, they fill each row and column of a 7 × 7 grid once.
SUBPIXELS = np.array([(step, (2 * step + 3) % 7 - 3) for step in (-3, -2, -1, 1, 2, 3)], np.float32) / 7


def orbit(views: int, width: int, height: int) -> list[Camera]:
    """One turn about the train that rises and falls, starting from a three-quarter view of its front."""
    cameras = []
    for view in range(views):
        turned = 2 * math.pi * view / views
        azimuth, elevation = turned - math.radians(52), math.radians(29 - 15 * math.cos(5 * turned + 0.9))
        cameras.append(facing_train(azimuth, elevation, DISTANCE, width, height))
    return cameras


def facing_train(azimuth: float, elevation: float, distance: float, width: int, height: int) -> Camera:
    level = math.cos(elevation)
    forward = -np.array([level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)])
    right = np.cross(forward, UP) / level
    rotation = np.stack([right, np.cross(forward, right), forward])
    translation = -rotation @ (TARGET - distance * forward)
    focal = FOCAL_LENGTH * min(width, height * 4 / 3)
    return Camera(width, height, focal, focal, width / 2, height / 2, rotation, translation)


def finest_detail(camera: Camera) -> float:
    """About a pixel's width at the train, yet fine enough for spokes and coarse enough to fit in memory."""
    return float(np.clip(1.25 * DISTANCE / camera.fx, 0.012, 0.05))


def rays(camera: Camera, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The camera's centre, and the (n, 3) unit directions through n image positions."""
    right, down = (x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy
    forward = 1 / np.sqrt(right * right + down * down + 1)
    right, down = right * forward, down * forward
    columns = [right * a + down * b + forward * c for a, b, c in camera.rotation.T.tolist()]
    return camera.centre.astype(np.float32), np.stack(columns, axis=1)


def photograph(diorama: Diorama, camera: Camera) -> np.ndarray:
    """A (height, width, 3) uint8 photo: one ray for each pixel, and six more wherever there is an edge."""
    y, x = np.indices((camera.height, camera.width), np.float32).reshape(2, -1) + 0.5
    shape = camera.height, camera.width, 3
    colours = _develop(diorama.radiance(*rays(camera, x, y)))
    edges = np.flatnonzero(contrast(colours.reshape(shape)) > EDGE_CONTRAST)
    x, y = (x[edges, None] + SUBPIXELS[:, 0]).ravel(), (y[edges, None] + SUBPIXELS[:, 1]).ravel()
    more = _develop(diorama.radiance(*rays(camera, x, y))).reshape(len(edges), len(SUBPIXELS), 3)
    colours[edges] = (colours[edges] + np.einsum("psc->pc", more)) / (1 + len(SUBPIXELS))
    return np.rint(colours).astype(np.uint8).reshape(shape)


def contrast(photo: np.ndarray) -> np.ndarray:
    """(height, width): each pixel's largest difference from the four beside it, in any channel."""
    padded = np.pad(photo.transpose(2, 0, 1), ((0, 0), (1, 1), (1, 1)), "edge").astype(np.int16, order="C")
    beside = padded[:, :-2, 1:-1], padded[:, 2:, 1:-1], padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]
    return np.max([abs(other - padded[:, 1:-1, 1:-1]).max(axis=0) for other in beside], axis=0)


def _develop(light: np.ndarray) -> np.ndarray:
    """Linear light to the range 0 to 255, with a shoulder so that highlights roll off instead of clipping."""
    return 255 * np.tanh(1.1 * light.clip(0)) ** (1 / 2.1)
