import numpy as np
import pytest

from nsss.capture import read_capture
from tests.capture import scenes

RANDOM = np.random.default_rng(0)
POINTS = np.c_[RANDOM.uniform(-1, 1, (300, 2)), np.zeros(300)]
X, Y, _ = POINTS.T
COLOURS = np.rint(128 + 100 * np.sin(np.c_[3 * X, 3 * Y + 1, 2 * X - 2 * Y])).astype(int)


def read_with(root, points, colours):
    scenes.write_colmap(root)
    rows = [scenes.spaced([id, *points[id], *colours[id], 0]) for id in range(len(points))]
    (root / "sparse/0/points3D.txt").write_text("\n".join([*rows, ""]))
    return read_capture(root)


@pytest.mark.parametrize("stored", [np.c_[X, 0 * X, -Y], POINTS * [1, -1, -1], POINTS[:, [1, 0, 2]]])
def test_points_in_other_axes_are_brought_into_line(tmp_path, stored):
    capture = read_with(tmp_path, stored, COLOURS)
    np.testing.assert_array_equal(capture.points, POINTS)
    assert scenes.kinds(capture) == {"points-rotated"}


@pytest.mark.parametrize(
    ("colours", "kinds"),
    [(COLOURS, set()), (0 * COLOURS + 128, set()), (RANDOM.permutation(COLOURS), {"points-misfit"})],
)
def test_points_stay_unless_other_axes_fit(tmp_path, colours, kinds):
    capture = read_with(tmp_path, POINTS, colours)
    np.testing.assert_array_equal(capture.points, POINTS)
    assert scenes.kinds(capture) == kinds
