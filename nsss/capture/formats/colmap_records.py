"""The checks and conversions that COLMAP's text and binary files share."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nsss.capture.cloud import Cloud, cloud_of
from nsss.capture.lens import Lens
from nsss.capture.listing import PosedPhoto, posix_name
from nsss.capture.wording import excerpt, first_few, refusal
from nsss.limits import MAX_COORDINATE

Lenses = dict[int, Lens]  # by camera id


def add_lens(place: str, lenses: Lenses, camera_id: int, lens: Lens) -> None:
    if lenses.setdefault(camera_id, lens) != lens:
        raise refusal(place, f"camera {camera_id} is defined twice, differently. Give each its own id.")


def posed_photo(place: str, name: str, pose: Sequence[float], camera_id: int, lenses: Lenses) -> PosedPhoto:
    """One image record, whose pose is QW QX QY QZ TX TY TZ, world to camera."""
    if camera_id not in lenses:
        defined = first_few([str(known) for known in lenses]) or "none"
        raise refusal(
            place,
            f"{name} uses camera {camera_id}, but the cameras file defines {defined}. "
            "Take both files from the same model.",
        )
    length = math.hypot(*pose[:4])
    if not all(abs(number) <= MAX_COORDINATE for number in pose) or length < 1e-6:
        raise refusal(
            place,
            f"expected a finite pose with a non-zero quaternion for {name}, found {excerpt(tuple(pose))}. "
            "Remove this photo from the model, or compute the poses again.",
        )
    w, x, y, z = (part / length for part in pose[:4])
    rotation = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    return PosedPhoto(place, posix_name(name), lenses[camera_id], np.array(rotation), np.array(pose[4:]))


def cloud_by_id(path: Path, ids: np.ndarray, points: np.ndarray, colours: np.ndarray) -> Cloud:
    """COLMAP writes points in no fixed order, and a run should not depend on it."""
    order = np.argsort(ids, kind="stable")
    return cloud_of(path, points.take(order, axis=0), colours.take(order, axis=0))
