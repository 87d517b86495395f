"""What the .spz and .splat formats share: numbers that are rounded to one byte."""

import numpy as np

from nsss.parameters import MAX_LOG_NU, Components

MAX_OPACITY = 1 - 1e-6  # what the byte 255 is read as, since 1 has no atanh


def to_bytes(levels: np.ndarray) -> np.ndarray:
    """Round to the nearest of 0 to 255. `levels` is used up."""
    return np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)


def unit_quaternions(quaternions: np.ndarray) -> np.ndarray:
    """A zero quaternion is drawn as no rotation, so it becomes that."""
    quaternions = quaternions.astype(np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", quaternions, quaternions))
    quaternions[lengths == 0, 0] = lengths[lengths == 0] = 1
    return (quaternions / lengths[:, None]).astype(np.float32)


def gaussians(
    means: np.ndarray,
    log_scales: np.ndarray,
    quaternions: np.ndarray,
    opacity_bytes: np.ndarray,
    harmonics: np.ndarray,
) -> Components:
    raw_opacities = np.arctanh((np.arange(256) / 255).clip(0, MAX_OPACITY))[opacity_bytes]
    arrays = means, log_scales, quaternions, raw_opacities, np.full(len(means), MAX_LOG_NU), harmonics
    return Components(*(np.ascontiguousarray(array, np.float32) for array in arrays))
