"""nerfstudio's camera paths, and the way back from the coordinates that its viewer saves them in."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.errors import NsssError
from nsss.limits import MAX_COORDINATE
from nsss.paths.framing import Framing, posed, poses_of
from nsss.paths.json_cameras import OPENGL_TO_COLMAP, read_json, rigid_parts
from nsss.paths.shot import FPS, MAX_FPS, MAX_FRAMES, MIN_FPS, Shot, centred

MAX_BYTES, MAX_SIDE = 100_000_000, 16_384
OLD_APPLIED_TRANSFORM = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]]  # from before nerfstudio recorded it


@dataclass(frozen=True)
class CameraPath:
    shot: Shot
    from_viewer: bool  # and so in nerfstudio's normalised coordinates


def read_path(file: Path) -> CameraPath:
    document = _read_object(file)
    entries = document.get("camera_path")
    if not isinstance(entries, list) or not 0 < len(entries) <= MAX_FRAMES:
        raise _unexpected(file, document, "camera_path", f"a list of 1 to {MAX_FRAMES:,} cameras")
    if str(document.get("camera_type") or "perspective").lower() != "perspective":
        raise _unexpected(file, document, "camera_type", '"perspective", the only kind that nsss draws')
    width, height = (
        round(_number(file, document, f"render_{key}", 1, MAX_SIDE)) for key in ("width", "height")
    )

    cameras = []
    for index, entry in enumerate(entries):
        place = f"{file}, camera_path[{index}]"
        if not isinstance(entry, dict):
            raise NsssError(f"{place}: expected an object, found {_excerpt(entry)}. Correct or remove it.")
        focal = height / 2 / math.tan(math.radians(_number(place, entry, "fov", 0.01, 179.9)) / 2)
        axes, position = _rigid(place, entry, "camera_to_world")
        cameras.append(posed(centred(width, height, focal, focal), (axes * OPENGL_TO_COLMAP).T, position))

    fps = None if document.get("fps") is None else _number(file, document, "fps", MIN_FPS, MAX_FPS)
    if document.get("seconds") is not None:
        seconds = _number(file, document, "seconds", len(cameras) / MAX_FPS, len(cameras) / MIN_FPS)
        # nerfstudio goes by the seconds, though its viewer rounds the number of frames down.
        if not fps or abs(fps * seconds - len(cameras)) >= 1:
            fps = len(cameras) / seconds
    fps = fps or FPS
    if document.get("crop"):
        logging.getLogger(__name__).warning(
            "%s has a crop box, which is not applied. To crop a model, use nsss export --crop.", file
        )
    return CameraPath(Shot(cameras, len(cameras) / fps, fps), bool(document.get("keyframes")))


def denormalised(shot: Shot, dataparser_transforms: Path, transforms_json: Path | None) -> Shot:
    """A shot from nerfstudio's viewer, in the coordinates of the capture that nerfstudio was trained on.

    nerfstudio's record starts from COLMAP's coordinates, even if it read a transforms.json made from those.
    """
    record = _read_object(dataparser_transforms)
    axes, shift = _rigid(dataparser_transforms, record, "transform")
    scale = _number(dataparser_transforms, record, "scale", 1 / MAX_COORDINATE, MAX_COORDINATE)
    applied, applied_shift = np.eye(3), np.zeros(3)
    if transforms_json is not None:
        capture = _read_object(transforms_json)
        if (transforms_json.parent / "colmap/sparse/0").exists():
            capture.setdefault("applied_transform", OLD_APPLIED_TRANSFORM)
        if "applied_transform" in capture:
            applied, applied_shift = _rigid(transforms_json, capture, "applied_transform")
        if "applied_scale" in capture:
            scale /= _number(transforms_json, capture, "applied_scale", 1 / MAX_COORDINATE, MAX_COORDINATE)
    rotation = applied @ axes.T
    translation = applied_shift - rotation @ shift
    cameras = [
        posed(camera, camera.rotation @ rotation.T, rotation @ camera.centre / scale + translation)
        for camera in shot.cameras
    ]
    return replace(shot, cameras=cameras)


def fits_capture(shot: Shot, cameras: Sequence[Camera], framing: Framing) -> bool:
    """Whether a shot stands upright among the capture's cameras, as one in other coordinates hardly would."""
    positions, rotations = poses_of(thinned(shot.cameras, 50))
    distances = np.linalg.norm(positions[:, None] - poses_of(cameras)[0], axis=2).min(axis=1)
    level = np.abs(rotations[:, 0] @ framing.up).mean() < 0.1 and (rotations[:, 1] @ framing.up).mean() < 0.1
    return bool(level and np.median(distances) < 0.25 * framing.radius)


def _read_object(file: Path) -> dict[str, Any]:
    if file.stat().st_size > MAX_BYTES:
        raise NsssError(f"{file} is over {MAX_BYTES // 10**6} MB, too large for its kind. Check the name.")
    document = read_json(file)
    if not isinstance(document, dict):
        raise NsssError(f"{file}: expected a JSON object, found {_excerpt(document)}. Export it again.")
    return document


def _number(place: object, owner: dict[str, Any], key: str, least: float, most: float) -> float:
    value = owner.get(key)
    if type(value) not in (int, float) or not least <= owner[key] <= most:
        raise _unexpected(place, owner, key, f"a number from {least:g} to {most:g}")
    return float(owner[key])


def _rigid(place: object, owner: dict[str, Any], key: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        return rigid_parts(owner.get(key))
    except ValueError as expected:
        raise _unexpected(place, owner, key, str(expected)) from None


def _unexpected(place: object, owner: dict[str, Any], key: str, expected: str) -> NsssError:
    found = _excerpt(owner[key]) if key in owner else "missing"
    return NsssError(f'{place}: "{key}" is {found}, but must be {expected}. Correct it, or export it again.')


def _excerpt(value: object) -> str:
    text = "".join(islice(json.JSONEncoder().iterencode(value), 61))  # never follows deep nesting to its end
    return text if len(text) <= 60 else f"{text[:57]}..."
