import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nsss.paths.framing import framing_of_cameras, framing_of_points, front_camera, look_at
from tests.paths import rigs
from tests.paths.rigs import LENS, NOWHERE, SHIFT, UP, Z, degrees_between, in_world

STRAY = rigs.aimed(np.array([[900.0, 50, -700]]), (0, 800, 0), up=np.array([1.0, 0, -1]))
CAPTURES = {
    "ring": (rigs.ring(), NOWHERE),
    "level ring": (rigs.ring(elevation=0), NOWHERE),
    "steep ring": (rigs.ring(elevation=70), NOWHERE),
    "quarter ring": (rigs.ring(elevation=40, end=90), NOWHERE),
    "hemisphere": (rigs.hemisphere(), NOWHERE),
    "sideways": (rigs.on_their_side(rigs.ring()), NOWHERE),
    "sideways the other way": (rigs.on_their_side(rigs.ring(), -1), NOWHERE),
    "some sideways": (rigs.ring() + rigs.on_their_side(rigs.ring(9)), NOWHERE),
    "survey": (rigs.survey(), rigs.ground()),
    "survey with one heading": (rigs.survey(turning=False), rigs.ground()),
    "wall, some sideways": (rigs.facing_wall() + rigs.on_their_side(rigs.facing_wall()[::3]), rigs.wall()),
    "wall": (rigs.facing_wall(), rigs.wall()),
}


@pytest.mark.parametrize("strays", [[], STRAY], ids=["clean", "stray"])
@pytest.mark.parametrize("name", CAPTURES)
def test_up_and_centre_are_found(name, strays):
    cameras, points = CAPTURES[name]
    framing = framing_of_cameras(*in_world(rigs.shaken(cameras, 0.01) + strays, points))
    assert degrees_between(framing.up, UP) < 3
    assert np.linalg.norm(framing.up) == pytest.approx(1)
    assert np.linalg.norm(framing.centre - SHIFT) < (0.7 if "survey" in name else 0.2)
    assert framing.radius == pytest.approx(5.5 if "survey" in name else 4, rel=0.1)


def test_a_few_headings_are_enough_to_tell_a_survey():
    cameras = [look_at(LENS, 4 * Z, 0 * Z, heading) for heading in rigs.on_sphere([0, 60, 120], 0)]
    assert degrees_between(framing_of_cameras(*in_world(cameras, rigs.ground())).up, UP) < 0.1


def test_cameras_that_look_outwards_are_about_the_room():
    framing = framing_of_cameras(*in_world(rigs.looking_out(), rigs.ball(radius=5)))
    assert degrees_between(framing.up, UP) < 0.1
    assert np.linalg.norm(framing.centre - SHIFT) < 0.3
    assert framing.radius == pytest.approx(4.4, abs=0.2)


def test_one_camera_is_about_what_it_sees():
    framing = framing_of_cameras(rigs.aimed(np.array([[0.0, -4, 0]])), rigs.wall())
    np.testing.assert_allclose([*framing.centre, *framing.up, framing.radius], [0, 0, 0, *Z, 4], atol=1e-9)


@pytest.mark.parametrize("position", [(3.0, 1, 2), (0.0, 0, 5)], ids=["oblique", "straight down"])
def test_look_at_centres_its_target_and_stays_level(position):
    camera = look_at(LENS, np.array(position), np.zeros(3), Z)
    np.testing.assert_allclose(camera.centre, position, atol=1e-12)
    np.testing.assert_allclose(camera.pixels_of(np.zeros((1, 3)))[0], [[40, 30]])
    assert np.linalg.det(camera.rotation) == pytest.approx(1)
    assert camera.rotation[0] @ Z == pytest.approx(0) and camera.rotation[1] @ Z <= 0


@pytest.mark.parametrize(("pitch", "up"), [(0, (0, 0, 1)), (90, (0, -1, 0)), (120, (0, -0.866, -0.5))])
def test_a_lone_model_stands_on_its_ground(pitch, up):
    turn = Rotation.from_euler("x", pitch, degrees=True).as_matrix()
    points = (np.vstack([rigs.ground(), rigs.ball((0, 0, 1))]) - 3 * Z) @ turn.T
    framing = framing_of_points(points)
    np.testing.assert_allclose(framing.up, up, atol=0.01)
    assert np.linalg.norm(framing.centre - turn @ (0, 0, -2)) < 0.2
    assert framing.radius == pytest.approx(1.8, abs=0.3)


@pytest.mark.parametrize("points", [rigs.ball(), rigs.ground() + 4 * Z], ids=["no surface", "a wall ahead"])
def test_without_a_ground_up_is_the_ply_conventions(points):
    assert framing_of_points(points).up.tolist() == [0, -1, 0]


def test_weightless_and_broken_points_do_not_count():
    points = np.vstack([rigs.ball((9, 9, 9), count=50), rigs.ball(), [[np.nan, 0, 0]]])
    framing = framing_of_points(points, np.repeat([-0.5, 0, 1], [50, 1000, 1]))
    assert np.linalg.norm(framing.centre - 9) < 0.5


@pytest.mark.parametrize("count", [0, 1, 200])
def test_points_with_no_extent_still_get_a_radius(count):
    assert framing_of_points(np.ones((count, 3))).radius == 1


def test_the_front_of_a_one_sided_capture_is_in_its_middle():
    cameras = rigs.aimed(rigs.on_sphere(np.linspace(-70, 70, 15), [20, *[10] * 14]))
    assert front_camera(cameras, framing_of_cameras(cameras, rigs.ball())) is cameras[7]
