from dataclasses import replace

import numpy as np
import pytest

from nsss.errors import NsssError
from nsss.model import load
from nsss.paths.framing import poses_of
from tests.files.models import counting_mixture
from tests.paths import rigs

CAMERAS = rigs.in_world(rigs.ring(96))[0]
MODEL = replace(counting_mixture(3), origin=rigs.SHIFT, cameras=CAMERAS)


def test_a_file_keeps_some_cameras_from_all_round_in_a_short_header(tmp_path):
    MODEL.save(path := tmp_path / "a.ply")
    cameras = load(path).subset(np.arange(2)).on_host().cameras
    for found, expected in zip(poses_of(cameras), poses_of(CAMERAS[::3]), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5)
    assert {(c.width, c.height, c.fx, c.fy, c.cx, c.cy) for c in cameras} == {(80, 60, 70, 70, 40, 30)}
    assert path.read_bytes().index(b"end_header") < 8000


def test_foreign_layouts_hold_no_cameras(tmp_path):
    MODEL.save(path := tmp_path / "a.ply", "3dgs")
    assert b"camera" not in path.read_bytes() and load(path).cameras == ()


@pytest.mark.parametrize(
    "words",
    [
        "",
        "80 60 70 70 0 0 0 1 0 0 0 1",
        "80 60 70 70 0 0 nan 1 0 0 0 1 0",
        "80 60 70 70 0 0 0 1 0 0 1 0 0",
        "80 60 70 0 0 0 0 1 0 0 0 1 0",
        "80 1e9 70 70 0 0 0 1 0 0 0 1 0",
        "wide 60 70 70 0 0 0 1 0 0 0 1 0",
    ],
)
def test_a_damaged_camera_is_refused(tmp_path, words):
    counting_mixture().save(path := tmp_path / "a.ply")
    path.write_bytes(path.read_bytes().replace(b"element", f"comment nsss camera {words}\nelement".encode()))
    with pytest.raises(NsssError, match="is damaged: camera is"):
        load(path)
