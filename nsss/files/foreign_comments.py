"""What other programs' header comments say about how a model is drawn, and which way it stands."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nsss.parameters import RenderSettings

# Brush's, which splat-transform writes too; Postshot's two; and the one proposed for 3DGS.
ANTIALIASING = re.compile(
    r"(?:splatrendermode\s*:|postshot\.anti_aliasing\s*=|antialiased\s|train_flags\s)\s*(.*)", re.IGNORECASE
)
ANTIALIASED = {"mip", "1", "true", "antialiasing"}
BRUSH, BRUSH_ANTIALIASED_BLUR = "Exported from Brush", 0.1

# nerfstudio writes z for +z. Brush writes y when it knows no better than a PLY's usual −y.
VERTICAL_AXIS = re.compile(r"vertical axis\s*:\s*(.*)", re.IGNORECASE)
NAMED_AXES = {"x": (-1.0, 0.0, 0.0), "z": (0.0, 0.0, 1.0)}
# Brush's three numbers are where its viewer turns −y to, so up is their mirror image about the y axis.
MIRROR = np.array([-1.0, 1.0, -1.0])


def stated_settings(comments: Sequence[str], assumed: RenderSettings) -> RenderSettings:
    """Raises ValueError for a way of drawing that nsss does not have."""
    modes = set(_last(ANTIALIASING, comments).split())
    if "2dgs" in modes:
        raise ValueError("holds flat discs (2DGS), as its header says")
    if not modes & ANTIALIASED:
        return assumed
    return replace(assumed, compensate=True, blur=BRUSH_ANTIALIASED_BLUR if BRUSH in comments else 0.3)


def stated_up(comments: Sequence[str]) -> np.ndarray | None:
    """A unit vector, if the comments name one."""
    text = _last(VERTICAL_AXIS, comments)
    words = re.findall(r"[^\s,\[\]]+", text)
    try:
        up = np.array(NAMED_AXES.get(text) or np.array(words, float).reshape(3) * MIRROR)
    except ValueError:
        return None
    length = np.hypot.reduce(up)
    return up / length if 0 < length < np.inf else None


def foreign_comments(antialiased: bool, up: np.ndarray | None) -> list[str]:
    comments = ["SplatRenderMode: mip"] if antialiased else []
    if up is not None:
        comments.append("Vertical axis: {:.6g} {:.6g} {:.6g}".format(*(up * MIRROR + 0.0)))
    return comments


def _last(pattern: re.Pattern[str], comments: Sequence[str]) -> str:
    return next((found[1].lower() for found in map(pattern.fullmatch, reversed(comments)) if found), "")
