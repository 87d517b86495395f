"""The sample as the files of a COLMAP capture, with its model in text."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.sample.points import Points

# The scene is built with z up. Reconstructions, and the viewers made for them, have y down.
TO_CAPTURE = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


def photo_name(view: int) -> str:
    return f"{view:03}.png"


def model_files(cameras: Sequence[Camera], points: Points) -> dict[str, bytes]:
    """The three files of a model whose photos share one lens. COLMAP's ids start at 1."""
    lens = cameras[0]
    lenses = [_line(1, "PINHOLE", lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy)]
    images = []
    tracks: list[list[int]] = [[] for _ in points.positions]
    for view, camera in enumerate(cameras):
        quaternion = Rotation.from_matrix(camera.rotation @ TO_CAPTURE.T).as_quat(scalar_first=True)
        images.append(_line(view + 1, *quaternion, *camera.translation, 1, photo_name(view)))
        shown = np.flatnonzero(points.tracks[view])
        pixels, _ = camera.pixels_of(points.positions[shown])
        images.append(
            _line(*(f"{x:.3f} {y:.3f} {point + 1}" for (x, y), point in zip(pixels, shown, strict=True)))
        )
        for keypoint, point in enumerate(shown):
            tracks[point] += view + 1, keypoint
    rows = zip(
        (points.positions @ TO_CAPTURE.T).round(6).tolist(), points.colours.tolist(), tracks, strict=True
    )
    cloud = (
        _line(point + 1, *place, *colour, 0, *track) for point, (place, colour, track) in enumerate(rows)
    )
    return {
        "cameras.txt": _text("CAMERA_ID MODEL WIDTH HEIGHT fx fy cx cy", lenses),
        "points3D.txt": _text("POINT3D_ID X Y Z R G B ERROR, then (IMAGE_ID POINT2D_IDX) pairs", cloud),
        "images.txt": _text(
            "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME; then a line of (X Y POINT3D_ID)", images
        ),
    }


def _line(*fields: object) -> str:
    return " ".join(map(str, fields)) + "\n"


def _text(legend: str, lines: Iterable[str]) -> bytes:
    return f"# {legend}\n{''.join(lines)}".encode()
