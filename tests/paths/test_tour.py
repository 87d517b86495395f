import numpy as np
import pytest

from nsss.paths.framing import framing_of_cameras, poses_of
from nsss.paths.tour import tour
from tests.paths import rigs
from tests.paths.rigs import Z, degrees_between


def tour_of(cameras, points=None):
    cameras, points = rigs.in_world(cameras, rigs.ball(radius=0.1) if points is None else points)
    return rigs.back_home(tour(cameras, points, framing_of_cameras(cameras, points)).frames())


def steps_of(positions):
    return np.linalg.norm(np.diff(positions, axis=0), axis=1)


def test_it_follows_a_walk_at_one_pace_however_the_photos_are_spaced():
    cameras = rigs.ring(60, end=90) + rigs.ring(10, start=90, end=270)
    positions, rotations = tour_of(cameras)
    np.testing.assert_allclose(positions[[0, -1]], poses_of(cameras)[0][[0, -1]], atol=0.01)
    np.testing.assert_allclose(np.linalg.norm(positions, axis=1), 4, atol=0.1)
    np.testing.assert_allclose(steps_of(positions), steps_of(positions).mean(), rtol=0.02)
    assert degrees_between(rotations[:, 2], -positions).max() < 2


def test_a_shaky_walk_comes_out_steady_and_level():
    positions, rotations = tour_of(rigs.shaken(rigs.ring(300)))
    assert steps_of(positions).sum() == pytest.approx(2 * np.pi * 3.46, rel=0.05)
    steps = np.diff(positions, axis=0)
    assert degrees_between(steps[1:], steps[:-1]).max() < 4
    assert np.abs(rotations[:, 0] @ Z).max() < 0.01


@pytest.mark.parametrize(
    "cameras",
    [
        rigs.hemisphere(),
        [rigs.ring(elevation=0)[index] for index in np.random.default_rng(0).permutation(36)],
        rigs.ring(18, 0, 0, 180) + rigs.ring(18, 0, 350, 170),
    ],
    ids=["scattered", "shuffled", "two walks"],
)
def test_it_goes_round_the_subject_and_not_through_it(cameras):
    positions, rotations = tour_of(cameras)
    assert np.linalg.norm(positions, axis=1).min() > 3.5
    assert degrees_between(rotations[:, 2], -positions).max() < 10
    assert 18 < steps_of(positions).sum() < 50
    assert np.linalg.norm(poses_of(cameras)[0][:, None] - positions, axis=2).min(axis=1).max() < 2.5


@pytest.mark.parametrize("stray", [rigs.aimed(np.array([[300.0, 0, 90]])), rigs.ring(1, start=275)])
def test_a_misplaced_photo_is_no_detour(stray):
    walk = rigs.ring()
    positions, _ = tour_of(walk[:9] + stray + walk[9:])
    assert steps_of(positions).sum() == pytest.approx(3.46 * np.radians(350), rel=0.03)


def test_a_survey_keeps_one_heading():
    positions, rotations = tour_of(rigs.survey(), rigs.ground())
    np.testing.assert_allclose(rotations, np.broadcast_to(np.diag([1, -1, -1]), rotations.shape), atol=0.01)
    assert (np.ptp(positions[:, :2], axis=0) > (5.5, 8)).all()


@pytest.mark.parametrize("count", [1, 5])
def test_a_camera_that_never_moved_stays_still(count):
    positions, _ = tour_of(rigs.ring(1) * count)
    np.testing.assert_allclose(positions, rigs.on_sphere(np.zeros(120), 30), atol=1e-6)
