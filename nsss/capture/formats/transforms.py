"""transforms.json, from Blender's NeRF scenes, instant-ngp or nerfstudio. The keys decide the reading."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nsss.capture.cloud import Cloud, read_ply_cloud
from nsss.capture.disk import Disk, without_photo_suffix
from nsss.capture.formats.transforms_lens import Json, LensKeys
from nsss.capture.listing import Listing, PosedPhoto, Role, posix_name
from nsss.capture.wording import excerpt, refusal, refuse_pointer
from nsss.paths.json_cameras import OPENGL_TO_COLMAP, read_json, rigid_parts


def read_transforms(disk: Disk, files: dict[Path, Role]) -> Listing:
    """One JSON file, or Blender's several, whose names give their frames' roles."""
    entries: list[PosedPhoto] = []
    read_cloud: Callable[[], Cloud] = Cloud
    for path, role in files.items():
        refuse_pointer(path)
        document = read_json(path)
        frames = document.get("frames") if isinstance(document, dict) else None
        if not isinstance(frames, list):
            raise refusal(path, f'expected a list under "frames", found {excerpt(frames)}. Export it again.')
        listed = [
            _posed_photo(f"{path}, frames[{index}]", document, frame, role)
            for index, frame in enumerate(frames)
        ]
        entries += _with_listed_split(path, document, listed) if role == "train" else listed
        if document.get("ply_file_path") and read_cloud is Cloud:
            read_cloud = partial(_read_cloud, disk, path, _path(path, document, "ply_file_path"))
    source = next(iter(files))
    photo_folders = [source.parent, *disk.image_folders(source.parent)]
    return Listing("transforms.json", source, entries, read_cloud, photo_folders)


def _read_cloud(disk: Disk, path: Path, name: str) -> Cloud:
    """The points share the cameras' coordinates: `applied_transform` only records how both got there."""
    ply = disk.file(path.parent, name) or disk.file(path.parent, name.rpartition("/")[2])
    if ply is None:
        raise refusal(path, f'"ply_file_path" names {name}, which is missing. Restore it, or remove the key.')
    refuse_pointer(ply)
    return read_ply_cloud(ply)


def _with_listed_split(path: Path, document: Json, entries: list[PosedPhoto]) -> list[PosedPhoto]:
    """Apply nerfstudio's lists. Where only one side is listed, the other side is the rest."""

    def listed(key: str) -> set[str]:
        names = document.get(key) or []
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise refusal(
                path, f'expected a list of paths under "{key}", found {excerpt(names)}. Correct it.'
            )
        stems = {without_photo_suffix(posix_name(name)) for name in names}
        if stems and stems.isdisjoint(without_photo_suffix(entry.name) for entry in entries):
            raise refusal(path, f'"{key}" names no frame: {excerpt(names)}. Spell them as "file_path" does.')
        return stems

    train, test = listed("train_filenames"), listed("test_filenames") or listed("val_filenames")

    def role(entry: PosedPhoto) -> Role:
        stem = without_photo_suffix(entry.name)
        if stem in train or not (train or stem in test):
            return "train"
        return "test" if stem in test or not test else "spare"

    return [replace(entry, role=role(entry)) for entry in entries]


def _posed_photo(place: str, document: Json, frame: Any, role: Role) -> PosedPhoto:
    if not isinstance(frame, dict):
        raise refusal(place, f"expected an object, found {excerpt(frame)}. Correct or remove the frame.")
    name = _path(place, frame, "file_path")
    place = f"{place} ({name})"
    masked = frame if "mask_path" in frame else document
    mask_name = _path(place, masked, "mask_path") if masked.get("mask_path") else None
    keys = LensKeys(place, frame, document)
    return PosedPhoto(place, name, keys.lens_or_maker(), *_pose(place, frame), role, mask_name)


def _path(place: object, owner: Json, key: str) -> str:
    value = owner.get(key)
    if not isinstance(value, str) or not value:
        raise refusal(place, f'expected a path under "{key}", found {excerpt(value)}. Correct it.')
    return posix_name(value)


def _pose(place: str, frame: Json) -> tuple[np.ndarray, np.ndarray]:
    """COLMAP's rotation and translation, from a camera-to-world matrix with OpenGL's axes."""
    given = frame.get("transform_matrix")
    try:
        axes, position = rigid_parts(given)
    except ValueError as expected:
        problem = f'"transform_matrix" is {excerpt(given)}, but must be {expected}'
        raise refusal(place, f"{problem}. Correct or remove the frame.") from None
    rotation = (axes * OPENGL_TO_COLMAP).T
    return rotation, -rotation @ position
