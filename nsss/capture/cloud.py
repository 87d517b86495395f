"""The sparse points that training starts from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nsss.capture.wording import CaptureWarning, refusal
from nsss.files.ply import read_ply
from nsss.limits import MAX_COORDINATE, MAX_POINTS

GREY = 128
COLOUR_COLUMNS = [("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")]


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # (n, 3) float64
    colours: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.uint8))  # (n, 3) uint8
    warnings: list[CaptureWarning] = field(default_factory=list)


def check_point_count(path: Path, count: int) -> None:
    if count > MAX_POINTS:
        raise refusal(path, f"holds {count:,} points, and nsss takes {MAX_POINTS:,}. Thin the cloud first.")


def cloud_of(path: Path, points: np.ndarray, colours: np.ndarray) -> Cloud:
    """The usable points of a file, and a warning about the others."""
    check_point_count(path, len(points))
    with np.errstate(invalid="ignore"):  # a signalling NaN is dropped like any other
        points = np.ascontiguousarray(points, np.float64)
        usable = (np.abs(points) <= MAX_COORDINATE).all(axis=1)
        colours = _as_bytes(colours)
    if usable.all():
        return Cloud(points, colours)
    message = f"dropped {np.count_nonzero(~usable):,} points of {path.name} that are not finite"
    return Cloud(points[usable], colours[usable], [CaptureWarning("bad-points", message)])


def _as_bytes(colours: np.ndarray) -> np.ndarray:
    """Exporters write colours up to 1, up to 255 or up to 65,535."""
    if colours.dtype == np.uint8:
        return np.ascontiguousarray(colours)
    levels = np.nan_to_num(colours.astype(np.float64), nan=0, posinf=0, neginf=0).clip(0, 65535)
    if colours.dtype.kind == "f" and levels.max(initial=0) <= 1:
        levels *= 255
    elif colours.dtype.kind != "f" and levels.max(initial=0) > 255:
        levels /= 257
    return np.rint(levels).clip(0, 255).astype(np.uint8)


def read_ply_cloud(path: Path) -> Cloud:
    vertices = read_ply(path).vertices
    columns = vertices.dtype.names or ()
    if not {"x", "y", "z"} <= set(columns):
        found = ", ".join(columns) or "none"
        raise refusal(path, f"expected the columns x, y and z, found {found}. Export the points again.")
    colours = np.full((len(vertices), 3), GREY, np.uint8)
    for names in COLOUR_COLUMNS:
        if set(names) <= set(columns):
            colours = np.column_stack([vertices[name] for name in names])
    return cloud_of(path, np.column_stack([vertices[name] for name in "xyz"]), colours)
