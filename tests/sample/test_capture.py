import numpy as np
import pytest

from nsss.capture import read_capture
from nsss.errors import NsssError
from nsss.sample import write_sample
from tests.sample.conftest import SIZE, VIEWS


@pytest.fixture(scope="module")
def capture(original):
    return read_capture(original)


def test_it_reads_as_an_ordinary_capture(capture):
    assert capture.warnings == []
    assert len(capture.views) == VIEWS
    assert {(view.camera.width, view.camera.height) for view in capture.views} == {SIZE}
    assert len(capture.points) > 5000
    assert all(view.camera.centre[1] < 0 for view in capture.views)  # above the ground, with y down


def test_photos_agree_with_the_poses_and_points(capture):
    """Points on the ground are matt, so each has its colour in every photo where nothing hides it."""
    ground = abs(capture.points[:, 1]) < 1e-4

    def error(shift):
        differences = []
        for view in capture.views:
            before_the_train = capture.points @ view.camera.centre > np.linalg.norm(view.camera.centre)
            shown = ground & before_the_train & view.camera.sees(capture.points)
            pixels = view.camera.pixels_of(capture.points[shown])[0] + shift
            x, y = pixels.astype(int).clip(0, np.subtract(SIZE, 1)).T
            differences.append(
                abs(view.photo().over()[y, x].astype(int) - capture.colours[shown]).max(axis=1)
            )
        return np.concatenate(differences).clip(0, 40).mean()

    assert error((0, 0)) < min(error(shift) for shift in [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])
    assert error((0, 0)) < 0.6 * error((5, 5))


def test_colmap_finds_the_tracks_consistent(original):
    model = pytest.importorskip("pycolmap").Reconstruction(original / "sparse" / "0")
    model.update_point_3d_errors()
    assert model.num_reg_images() == VIEWS
    assert max(point.error for point in model.points3D.values()) < 0.01
    assert min(point.track.length() for point in model.points3D.values()) >= 2


@pytest.mark.parametrize(("views", "size"), [(1, (64, 48)), (8, (64, 0))])
def test_an_impossible_sample_is_refused(tmp_path, views, size):
    with pytest.raises(NsssError, match="A sample needs"):
        write_sample(tmp_path, views, size)


def test_the_smallest_sample_is_a_capture_too(tmp_path):
    write_sample(tmp_path, 2, (8, 8))
    assert len(read_capture(tmp_path).views) == 2
