"""The ground or wall that a model's subject stands on, which is all that a lone model says of its cameras."""

import numpy as np

TRIALS = 400
THICKNESS = 0.03  # of the points' median distance from the centre
SHARE = 0.2  # of the points, which a surface must hold
ENOUGH_POINTS = 100


def surface_normal(points: np.ndarray, centre: np.ndarray) -> np.ndarray | None:
    """The unit normal of the plane with most of the (n, 3) world points, towards its photographed side."""
    offsets = points - centre
    spread = np.median(np.linalg.norm(offsets, axis=1))
    if len(points) < ENOUGH_POINTS or not spread:
        return None
    offsets /= spread
    a, b, c = offsets[np.random.default_rng(0).integers(len(points), size=(3, TRIALS))]
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1)
    heights = offsets[:: len(points) // 2000 + 1] @ normals.T - (normals * a).sum(axis=1)
    shares = (np.abs(heights) < THICKNESS * lengths).mean(axis=0)
    best = shares.argmax()
    if shares[best] < SHARE:
        return None
    members = offsets[np.abs((offsets - a[best]) @ normals[best]) < THICKNESS * lengths[best]]
    middle, normal = members.mean(axis=0), np.linalg.eigh(np.cov(members.T))[1][:, 0]

    # Pose solvers leave the origin among the cameras, and other tools move it into the subject.
    side = (-centre / spread - middle) @ normal
    if not 0.2 < abs(side) < 10:
        side = -normal[1] if abs(normal[1]) > 0.99 else ((offsets - middle) @ normal).clip(-1, 1).mean()
    return normal if side >= 0 else -normal
