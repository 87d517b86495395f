"""How far a small change of pose, a rotation and a translation, moves a photo's image."""

from collections.abc import Sequence

import numpy as np

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.normalisation import RADIUS

MAX_POINTS = 5_000
NEAREST_SHARE = 0.05  # nearer points count as if they were this far along, or they would outweigh the rest
DAMPING = 0.02  # a rotation and a translation can almost cancel, and steps along that line must stay finite

# In camera space. They stand in for the scene where a photo shows no point of it.
STAND_INS = np.array([[x, y, 1.0] for x in (-0.3, 0.3) for y in (-0.3, 0.3)]) * RADIUS


def pixel_bases(cameras: Sequence[Camera], points: np.ndarray) -> np.ndarray:
    """(cameras, 6, 6). In these bases, a change's length is the RMS motion of the points, in pixels."""
    points = np.asarray(thinned(points, MAX_POINTS), float)
    sizes, axes = np.linalg.eigh([_metric(camera, points) for camera in cameras])
    return axes / np.sqrt(sizes)[:, None]


def without_shared_motion(changes: np.ndarray, bases: np.ndarray, cameras: Sequence[Camera]) -> np.ndarray:
    """Take out what only rotates, translates or scales the world, since held-out cameras would not follow."""
    centres = np.array([camera.centre for camera in cameras])
    motions = np.zeros((len(cameras), 6, 7))
    motions[:, :3, :3] = [-np.asarray(camera.rotation) for camera in cameras]
    motions[:, 3:, :3], motions[:, 3:, 3:6], motions[:, 3:, 6] = -_crossing(centres), np.eye(3), centres
    shared = np.linalg.solve(bases, motions).reshape(-1, 7)
    return changes - (shared @ np.linalg.lstsq(shared, changes.ravel())[0]).reshape(changes.shape)


def _metric(camera: Camera, points: np.ndarray) -> np.ndarray:
    """The mean of JᵀJ, where J takes a change of pose to a point's motion in the image."""
    local = np.concatenate([points[camera.sees(points)] @ camera.rotation.T + camera.translation, STAND_INS])
    depths = np.maximum(local[:, 2], np.quantile(local[:, 2], NEAREST_SHARE))
    rays = local / local[:, 2:]
    moves = np.concatenate([-_crossing(rays), -camera.rotation / depths[:, None, None]], axis=2)
    motion = (moves[:, :2] - rays[:, :2, None] * moves[:, 2:]) * [[camera.fx], [camera.fy]]
    rows = motion.reshape(-1, 6)
    metric = rows.T @ rows / len(local)
    return metric + DAMPING * np.diag(np.diag(metric).reshape(2, 3).mean(axis=1).repeat(3))


def _crossing(vectors: np.ndarray) -> np.ndarray:
    """The (n, 3, 3) matrices that take u to vector × u."""
    return np.cross(np.eye(3), vectors[:, None])
