"""Tiny captures of a known world: a painted floor at z = 0.

`misfit` paints the floor through the camera that the reader returns, and compares the photo it loads.
A right reading differs by rounding alone, and a wrong pose, lens or file by tens of levels.
"""

import importlib.util
import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import minimum_filter
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.capture import read_capture
from nsss.errors import NsssError

needs_pycolmap = pytest.mark.skipif(not importlib.util.find_spec("pycolmap"), reason="no pycolmap here")

LENS = Camera(48, 36, 50.0, 55.0, 21.5, 19.25)  # off centre, with oblong pixels
CENTRED = Camera(48, 36, 50.0, 50.0, 24.0, 18.0)
NAMES = ["a.png", "b.png", "c.png"]
POINTS = np.array([[0.1, 0.2, 0.0], [-0.3, 0.1, 0.0], [0.25, -0.125, 0.0]])
COLOURS = np.array([[255, 0, 7], [1, 2, 3], [90, 200, 30]], np.uint8)


def posed(index, lens=LENS):
    """A camera about three units above the floor, looking roughly down."""
    rotation = Rotation.from_euler("zxy", [0.4 + 1.1 * index, np.pi + 0.1, 0.08 * (index % 3)]).as_matrix()
    centre = np.array([0.2 * np.sin(index), 0.2 * np.cos(2 * index), 3.0])
    return replace(lens, rotation=rotation, translation=-rotation @ centre)


def pixel_centres(camera):
    return np.stack(np.meshgrid(np.arange(camera.width) + 0.5, np.arange(camera.height) + 0.5), axis=-1)


def painted(camera, rays=None):
    """The floor along (height, width, 2) rays at unit depth: by default, a pinhole's."""
    if rays is None:
        rays = (pixel_centres(camera) - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    directions = np.dstack([rays, np.ones(rays.shape[:2])]) @ camera.rotation
    x, y, _ = np.moveaxis(camera.centre - directions * camera.centre[2] / directions[..., 2:], -1, 0)
    return np.rint(128 + 100 * np.sin(np.dstack([3 * x, 3 * y + 1, 2 * x - 2 * y]))).astype(np.uint8)


def misfit(view, border=0):
    """The largest error in 8-bit levels. Filters run out of pixels within `border` of the photo's edge."""
    photo = view.photo()
    inside = minimum_filter(photo.mask, 2 * border + 1, mode="constant")
    return np.abs(photo.over().astype(int) - painted(view.camera))[inside].max()


def assert_reads(path, names=NAMES, levels=1, **options):
    capture = read_capture(path, **options)
    assert [view.name for view in capture.views] == sorted(names)
    assert max(map(misfit, capture.views)) <= levels
    return capture


def assert_refused(path, *words):
    with pytest.raises(NsssError) as caught:
        for view in read_capture(path).views:
            view.photo()
    message = str(caught.value)
    assert message.isprintable()
    assert all(word in message for word in words), message


def warning(capture, kind):
    (found,) = [warning for warning in capture.warnings if warning.kind == kind]
    return found


def kinds(capture):
    return {warning.kind for warning in capture.warnings}


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() in (".jpg", ".jpeg"):
        options |= {"quality": 100, "subsampling": 0}
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def write_photos(folder, names=NAMES, lens=LENS):
    for index, name in enumerate(names):
        save(folder / name, painted(posed(index, lens)))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def pose_numbers(index):
    camera = posed(index)
    return [*Rotation.from_matrix(camera.rotation).as_quat(scalar_first=True), *camera.translation]


def spaced(values):
    return " ".join(map(str, values))


def write_text_model(folder, names=NAMES, lens=LENS, camera_line=None, points=POINTS):
    """Ids have gaps and run backwards, and every other photo has no keypoints."""
    folder.mkdir(parents=True, exist_ok=True)
    pinhole = spaced(["PINHOLE", lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy])
    cameras = ["# Camera list", "9 PINHOLE 10 10 1 1 5 5", f"7 {camera_line or pinhole}"]
    images = [f"# Number of images: {len(names)}, mean observations per image: 2"]
    for index, name in reversed(list(enumerate(names))):
        keypoints = "" if index % 2 else "1.5 2.5 -1 3.5 4.5 20 5 6 -1 7 8 -1"
        images += [spaced([3 * index + 2, *pose_numbers(index), 7, name]), keypoints]
    rows = [spaced([10 * i, *points[i], *COLOURS[i], 0.5, *[2, 1] * i]) for i in reversed(range(len(points)))]
    files = {"cameras": cameras, "images": images, "points3D": [f"# Number of points: {len(rows)}", *rows]}
    for stem, lines in files.items():
        (folder / f"{stem}.txt").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_binary_model(folder, names=NAMES, lens=LENS, points=POINTS):
    folder.mkdir(parents=True, exist_ok=True)
    camera = struct.pack("<IiQQ4d", 7, 1, lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy)
    images = [
        struct.pack("<I7dI", 3 * index + 2, *pose_numbers(index), 7)
        + name.encode()
        + struct.pack("<xQ", index % 3)
        + struct.pack("<ddq", 1.5, 2.5, -1) * (index % 3)
        for index, name in reversed(list(enumerate(names)))
    ]
    rows = [
        struct.pack("<Q3d3BdQ", 10 * i, *points[i], *COLOURS[i], 0.5, i) + struct.pack("<II", 2, 1) * i
        for i in reversed(range(len(points)))
    ]
    for stem, records in {"cameras": [camera], "images": images, "points3D": rows}.items():
        (folder / f"{stem}.bin").write_bytes(struct.pack("<Q", len(records)) + b"".join(records))


def write_colmap(root, names=NAMES, lens=LENS, write_model=write_text_model):
    """A whole capture. Returns its model's folder."""
    write_photos(root / "images", names, lens)
    write_model(root / "sparse/0", names, lens)
    return root / "sparse/0"


def frame(index, path, **keys):
    camera = posed(index)
    matrix = np.eye(4)
    right, down, forward = camera.rotation
    matrix[:3] = np.column_stack([right, -down, -forward, camera.centre])
    return {"file_path": path, "transform_matrix": matrix.tolist(), **keys}


def lens_keys(lens=LENS):
    return {"w": lens.width, "h": lens.height, "fl_x": lens.fx, "fl_y": lens.fy, "cx": lens.cx, "cy": lens.cy}


def write_json(path, names=NAMES, **keys):
    frames = [frame(index, name) for index, name in enumerate(names)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"frames": frames, **keys}, indent=1))
    return path


def write_ply(path, columns, rows):
    header = ["ply", "format ascii 1.0", f"element vertex {len(rows)}", *(f"property {c}" for c in columns)]
    path.write_text("\n".join([*header, "end_header", *map(spaced, rows), ""]))
