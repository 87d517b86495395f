import numpy as np
import pytest

from nsss.paths.framing import framing_of_cameras, framing_of_points, poses_of
from nsss.paths.orbit import orbit_capture, orbit_model
from tests.paths import rigs
from tests.paths.rigs import NOWHERE, Z, degrees_between


def frames_of(cameras, points=NOWHERE):
    cameras, points = rigs.in_world(cameras, points)
    return orbit_capture(cameras, points, framing_of_cameras(cameras, points)).frames()


def orbit_of(cameras, points=NOWHERE):
    return rigs.back_home(frames_of(cameras, points))


def azimuths_of(vectors):
    return np.degrees(np.unwrap(np.arctan2(vectors[:, 1], vectors[:, 0])))


def test_a_ring_gets_a_level_ring_at_its_height_and_distance():
    positions, rotations = orbit_of(rigs.ring(), rigs.ball())
    np.testing.assert_allclose(positions, rigs.on_sphere(np.arange(240) * 1.5, 30), atol=0.01)
    assert degrees_between(rotations[:, 2], -positions).max() < 0.1
    assert np.abs(rotations[:, 0] @ Z).max() < 1e-3 and (rotations[:, 1] @ Z).max() < 0


def test_the_ring_narrows_where_the_cameras_came_closer():
    positions, _ = orbit_of(rigs.aimed(rigs.on_sphere(np.arange(0, 360, 5), 0) * [1, 0.5, 1]))
    assert np.abs(positions[:, 1]).max() < 0.75 * np.abs(positions[:, 0]).max()


def test_it_keeps_clear_of_an_obstacle():
    cameras, obstacle = rigs.ring(elevation=10) + rigs.ring(elevation=50), rigs.on_sphere([100], 30)[0]
    free, _ = orbit_of(cameras, rigs.ball())
    blocked, _ = orbit_of(cameras, np.vstack([rigs.ball(), rigs.ball(obstacle, 0.2)]))
    assert np.linalg.norm(free - obstacle, axis=1).min() < 0.2
    assert np.linalg.norm(blocked - obstacle, axis=1).min() > 1.2


def test_cameras_on_one_side_get_an_arc_on_that_side():
    positions, _ = orbit_of(rigs.ring(start=120, end=240), rigs.ball())
    azimuths = azimuths_of(positions) % 360
    assert 120 < azimuths.min() < 145 and 215 < azimuths.max() < 240
    assert np.linalg.norm(np.diff(positions, axis=0, append=positions[:1]), axis=1).max() < 0.1  # it loops


def test_a_forward_facing_capture_gets_a_loop_among_its_cameras():
    positions, rotations = orbit_of(rigs.facing_wall(), rigs.wall())
    assert (np.abs(positions - (0, -4, 0)).max(axis=0) < (0.5, 0.1, 0.3)).all()
    assert np.ptp(positions[:, 0]) > 0.7 and np.ptp(positions[:, 2]) > 0.2
    assert degrees_between(rotations[:, 2], np.array([0, 1, 0])).max() < 8


def test_a_survey_is_circled_at_its_height_within_its_lanes():
    positions, rotations = orbit_of(rigs.survey(), rigs.ground())
    np.testing.assert_allclose(positions[:, 2], 4, atol=0.01)
    np.testing.assert_allclose(np.abs(positions[:, :2]).max(axis=0), (1.8, 2.9), atol=0.4)
    np.testing.assert_allclose(degrees_between(rotations[:, 2], -Z), 20, atol=0.1)


def test_a_room_is_looked_around_from_inside():
    positions, rotations = orbit_of(rigs.looking_out(), rigs.ball(radius=5))
    assert np.linalg.norm(positions, axis=1).max() < 1
    assert np.ptp(azimuths_of(rotations[:, 2])) > 355


def test_one_photo_gets_a_small_sway():
    positions, _ = orbit_of(rigs.aimed(np.array([[0.0, -4, 0]])), rigs.wall())
    np.testing.assert_allclose(np.abs(positions - (0, -4, 0)).max(axis=0), (0.32, 0, 0.16), atol=1e-3)


@pytest.mark.parametrize(
    ("cameras", "size"), [(rigs.ring(), (80, 60)), (rigs.on_their_side(rigs.ring()), (60, 80))]
)
def test_frames_have_the_photos_shape_when_upright(cameras, size):
    assert {(frame.width, frame.height, round(frame.fx)) for frame in frames_of(cameras)} == {(*size, 70)}


def test_a_lone_model_is_circled_above_its_ground():
    points = np.vstack([rigs.ground(), rigs.ball((0, 0, 1))])
    frames = orbit_model(points, framing_of_points(points)).frames()
    positions, _ = poses_of(frames)
    assert np.ptp(azimuths_of(positions)) > 355 and positions[:, 2].min() > 1.5
    assert all(frame.sees(rigs.ball((0, 0, 1))).all() for frame in frames)


def test_a_cut_out_object_is_shown_whole():
    points = np.vstack([rigs.ball((0, -1, 0), 0.3), rigs.ball((0, 0, 0), 0.7)])
    assert all(frame.sees(points).all() for frame in orbit_model(points, framing_of_points(points)).frames())


def test_a_lone_wall_is_never_seen_from_behind():
    points = rigs.ground() + 8 * Z
    positions, rotations = poses_of(orbit_model(points, framing_of_points(points)).frames())
    assert positions[:, 2].max() < 4 and degrees_between(rotations[:, 2], Z).max() < 20
