"""COLMAP's cameras.txt, images.txt and points3D.txt, as COLMAP, exporters and text editors leave them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from nsss.capture.cloud import Cloud
from nsss.capture.formats.colmap_records import Lenses, add_lens, cloud_by_id, posed_photo
from nsss.capture.lens import colmap_lens
from nsss.capture.listing import PosedPhoto
from nsss.capture.wording import CaptureWarning, excerpt, refusal
from nsss.errors import NsssError

CAMERA_LINE = "CAMERA_ID MODEL WIDTH HEIGHT PARAMS[]"
IMAGE_LINE = "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME"
POINT_LINE = "POINT3D_ID X Y Z R G B ERROR TRACK[]"
DECLARED_COUNT = re.compile(r"#\s*Number of \w+:\s*([0-9]{1,18})")
CHARACTERS_AT_ONCE = 1 << 20


class _Lines:
    """A file's lines without its comments, and what it says about its own length."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.declared = 0
        self.ends_mid_line = False

    def blocks(self) -> Iterator[tuple[int, list[str]]]:
        """Many lines at a time, comments included, with the first one's number."""
        number = 1
        with self.path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            while block := file.readlines(CHARACTERS_AT_ONCE):
                for line in takewhile(lambda line: not _holds_data(line), block):
                    if match := DECLARED_COUNT.search(line):
                        self.declared = int(match[1])
                self.ends_mid_line = not block[-1].endswith("\n")
                yield number, block
                number += len(block)

    def __iter__(self) -> Iterator[tuple[int, str]]:
        for first, block in self.blocks():
            stripped = enumerate(map(str.strip, block), first)
            yield from ((number, text) for number, text in stripped if not text.startswith("#"))

    def place(self, number: int) -> str:
        return f"{self.path}, line {number}"

    def malformed(self, number: int, expected: str, text: str) -> NsssError:
        return refusal(
            self.place(number),
            f"expected {expected}, found {excerpt(text)}. Correct the line (UTF-8, spaces between fields, "
            "decimal points), or export the model again.",
        )

    def check_length(self, found: int, things: str) -> list[CaptureWarning]:
        """People delete whole lines and leave the header alone; a failed copy stops in the middle of one."""
        if found >= self.declared:
            return []
        shortfall = f"its header promises {self.declared:,} {things}, but it holds {found:,}"
        if self.ends_mid_line:
            raise refusal(
                self.path,
                f"{shortfall} and ends in the middle of a line. Copy the model again or, "
                "if you removed lines on purpose, end the file with a line break.",
            )
        return [CaptureWarning("short-file", f"{self.path.name} was edited or cut short: {shortfall}")]


def read_lenses(path: Path) -> Lenses:
    lenses: Lenses = {}
    lines = _Lines(path)
    for number, text in lines:
        if not text:
            continue
        try:
            first, model, width, height, *rest = text.partition("#")[0].split()
            camera_id, size, parameters = _whole(first), (_whole(width), _whole(height)), [*map(float, rest)]
        except ValueError:
            raise lines.malformed(number, CAMERA_LINE, text) from None
        place = lines.place(number)
        add_lens(place, lenses, camera_id, colmap_lens(place, model.upper(), size, parameters))
    return lenses


def read_poses(path: Path, lenses: Lenses) -> tuple[list[PosedPhoto], list[CaptureWarning]]:
    entries = []
    lines = _Lines(path)
    after_image = False
    for number, text in lines:
        fields = text.split(maxsplit=9)
        if not fields or _is_keypoints(fields, after_image):
            after_image = False
            continue
        try:
            image_id, qw, qx, qy, qz, tx, ty, tz, camera, name = fields
            _whole(image_id)
            pose, camera_id = [*map(float, (qw, qx, qy, qz, tx, ty, tz))], _whole(camera)
        except ValueError:
            raise lines.malformed(number, IMAGE_LINE, text) from None
        entries.append(posed_photo(lines.place(number), _unquoted(name), pose, camera_id, lenses))
        after_image = True
    return entries, lines.check_length(len(entries), "images")


def _is_keypoints(fields: list[str], after_image: bool) -> bool:
    """Tell the two kinds of line apart by their looks, as counting them fails once one is missing.

    Only the line's ends are looked at: keypoints are most of the file, and nsss has no use for them.
    """
    rest = fields[-1]
    samples = [fields[0], rest[:64].split()[0], rest[-64:].split()[-1]]
    has_one_word_name = len(fields) == 10 and samples[-1] == rest
    # Where an image's line was commented out its keypoints remain, and they start with no id.
    return not has_one_word_name and all(map(_is_number, samples)) and (after_image or "." in fields[0])


def read_cloud(path: Path) -> Cloud:
    lines = _Lines(path)
    tables = [np.empty((0, 7))]
    for first, block in lines.blocks():
        try:
            tables.append(_point_table(block))
        except ValueError:
            number, line = next(pair for pair in enumerate(block, first) if not _is_point(pair[1]))
            raise lines.malformed(number, f"{POINT_LINE} with colours from 0 to 255", line.strip()) from None
    table = np.concatenate(tables)
    del tables
    cloud = cloud_by_id(path, table[:, 0], table[:, 1:4], table[:, 4:])
    return replace(cloud, warnings=cloud.warnings + lines.check_length(len(table), "points"))


def _point_table(block: list[str]) -> np.ndarray:
    if not any(map(_holds_data, block)):
        return np.empty((0, 7))
    table = np.loadtxt(block, usecols=range(7), ndmin=2)
    if not ((table[:, 4:] >= 0) & (table[:, 4:] <= 255)).all():
        raise ValueError("colour out of range")
    return table


def _is_point(text: str) -> bool:
    try:
        _point_table([text])
    except ValueError:
        return False
    return True


def _holds_data(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _whole(text: str) -> int:
    """Scripts that keep everything in one float array write 640 as 640.0."""
    if not float(text).is_integer():
        raise ValueError(f"{text} is not a whole number")
    return int(float(text))


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == '"' else name
