"""COLMAP's cameras.bin, images.bin and points3D.bin. Every count is checked against the file's size."""

import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nsss.capture.cloud import Cloud, check_point_count
from nsss.capture.formats.colmap_records import Lenses, add_lens, cloud_by_id, posed_photo
from nsss.capture.lens import COLMAP_MODELS, colmap_lens
from nsss.capture.listing import PosedPhoto
from nsss.capture.wording import CaptureWarning, refusal
from nsss.errors import NsssError

COUNT = struct.Struct("<Q")
CAMERA = struct.Struct("<IiQQ")  # id, model, width, height; then the parameters
IMAGE = struct.Struct("<I7dI")  # id, pose, camera; then a name, a count, and that many keypoints
POINT = np.dtype([("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8"), ("track", "<u8")])
KEYPOINT_BYTES = 24
TRACK_ENTRY_BYTES = 8
LONGEST_NAME = 4096
CURE = "The file is cut short or damaged: copy or export the model again."


def read_lenses(path: Path) -> Lenses:
    lenses: Lenses = {}
    models = list(COLMAP_MODELS)
    with _records(path) as file:
        for _ in range(file.count("cameras", CAMERA.size)):
            camera_id, model_id, width, height = file.unpack(CAMERA)
            place = f"{path}, camera {camera_id}"
            if not 0 <= model_id < len(models):
                raise refusal(
                    place,
                    f"expected a camera model from 0 to {len(models) - 1}, found {model_id}. "
                    "Export the model again, or run COLMAP's image_undistorter on it.",
                )
            model = models[model_id]
            parameters = file.unpack(struct.Struct(f"<{len(COLMAP_MODELS[model].split())}d"))
            add_lens(place, lenses, camera_id, colmap_lens(place, model, (width, height), list(parameters)))
    return lenses


def read_poses(path: Path, lenses: Lenses) -> tuple[list[PosedPhoto], list[CaptureWarning]]:
    entries = []
    with _records(path) as file:
        for _ in range(file.count("images", IMAGE.size + 1 + COUNT.size)):
            image_id, *pose, camera_id = file.unpack(IMAGE)
            entries.append(posed_photo(f"{path}, image {image_id}", file.name(), pose, camera_id, lenses))
            file.skip(file.count("keypoints", KEYPOINT_BYTES) * KEYPOINT_BYTES)
    return entries, []


def read_cloud(path: Path) -> Cloud:
    with _records(path) as file:
        count = file.count("points", POINT.itemsize)
        check_point_count(path, count)
        if count == 0:
            return Cloud()
        body = file.read(file.left)
    starts = _point_starts(path, body, count)
    records = sliding_window_view(np.frombuffer(body, np.uint8), POINT.itemsize)[starts].view(POINT)[:, 0]
    del body  # most of it is tracks
    return cloud_by_id(path, records["id"], records["xyz"], records["rgb"])


def _point_starts(path: Path, body: bytes, count: int) -> np.ndarray:
    """Where each point begins. Each track's length gives the next start, so this cannot be vectorised."""
    starts = array("q")
    start, fixed, unpack = 0, POINT.itemsize, COUNT.unpack_from
    length_at, last_start = fixed - COUNT.size, len(body) - fixed
    for found in range(count):
        if start > last_start:
            raise refusal(path, f"expected {count:,} points, but the file ends after {found:,}. {CURE}")
        starts.append(start)
        start += fixed + TRACK_ENTRY_BYTES * unpack(body, start + length_at)[0]
    if start != len(body):
        raise refusal(path, f"expected {start:,} bytes for {count:,} points, found {len(body):,}. {CURE}")
    return np.frombuffer(starts, np.int64)


class _Records:
    """Reads a file from front to back, refusing to pass its end."""

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self.path, self.stream, self.size = path, stream, path.stat().st_size

    @property
    def left(self) -> int:
        return self.size - self.stream.tell()

    def damaged(self, expected: str) -> NsssError:
        found = f"found {self.left:,} more bytes"
        return refusal(self.path, f"expected {expected} at byte {self.stream.tell():,}, {found}. {CURE}")

    def read(self, size: int) -> bytes:
        if size > self.left:
            raise self.damaged(f"{size:,} bytes")
        return self.stream.read(size)

    def skip(self, size: int) -> None:
        self.stream.seek(size, 1)

    def unpack(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(self.read(layout.size))

    def count(self, things: str, least_bytes_each: int) -> int:
        (count,) = self.unpack(COUNT)
        if count * least_bytes_each > self.left:
            raise self.damaged(f"{count:,} {things}")
        return count

    def name(self) -> str:
        ahead = self.stream.read(LONGEST_NAME)
        name, terminator, _ = ahead.partition(b"\0")
        self.skip(-len(ahead))
        if not terminator:
            raise self.damaged("a photo's name")
        self.skip(len(name) + 1)
        return name.decode("utf-8", "surrogateescape")


@contextmanager
def _records(path: Path) -> Iterator[_Records]:
    with path.open("rb") as stream:
        file = _Records(path, stream)
        yield file
        if file.left:
            raise file.damaged("the end of the file")
