"""What a transforms.json and a camera path share: JSON, with camera-to-world matrices in OpenGL's axes."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from nsss.errors import NsssError
from nsss.limits import MAX_COORDINATE

OPENGL_TO_COLMAP = np.array([1.0, -1.0, -1.0])  # y up and z back become y down and z forward


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise NsssError(f"{path}: its JSON is nested too deeply to hold cameras. Export it again.") from None
    except ValueError as error:
        raise NsssError(f"{path}: not valid JSON ({error}). Correct it, and save it as UTF-8.") from None


def rigid_parts(given: object) -> tuple[np.ndarray, np.ndarray]:
    """A matrix's rotation and translation. A ValueError says what was expected in its place."""
    try:
        matrix = np.array(given, np.float64)
    except (ValueError, TypeError, OverflowError):
        matrix = np.empty(0)
    if matrix.shape not in [(16,), (12,), (4, 4), (3, 4)] or not (np.abs(matrix) <= MAX_COORDINATE).all():
        raise ValueError("4×4 finite numbers")
    matrix = matrix.reshape(-1, 4)
    if np.abs(matrix[3:, :3]).sum() > 1e-4:
        raise ValueError("a matrix written row by row, ending in 0 0 0 1 (if need be, transpose it)")
    # Blender folds the camera object's scale into the matrix, though it changes no picture.
    axes = matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0).clip(1e-100)
    left, stretches, right = np.linalg.svd(axes)
    if np.abs(stretches - 1).max() > 0.02 or np.linalg.det(axes) < 0:
        raise ValueError("a rotation, with axes that are at right angles and not mirrored")
    return left @ right, matrix[:3, 3]
