"""Between the capture's coordinates and the browser's, and the size of frames."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.paths.framing import look_at, posed
from nsss.viewer.pacing import FEWEST_PIXELS, FRAME_SECONDS, Pacer, within
from nsss.viewer.world import LENS, BrowserWorld, Eye
from tests.files.models import plain_gaussians
from tests.paths import rigs


def eye_at(pose, width, height):
    """What a level browser camera reports, in float32."""
    position, target = np.float32(pose.position).astype(float), np.float32(pose.target).astype(float)
    rotation = look_at(LENS, position, target, np.array([0, 0, 1])).rotation
    wxyz = Rotation.from_matrix(rotation.T).as_quat(scalar_first=True)
    return Eye(tuple(position), tuple(np.float32(wxyz)), pose.fov, width, height)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e3, 0), (1e-3, 0), (1, (5e5, 4e6, 90))])
def test_it_opens_upright_at_a_training_view_in_any_coordinates(toy, scale, shift):
    turn = Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix()

    def moved(points):
        return points @ turn.T * scale + shift

    views = [
        replace(view, camera=posed(view.camera, view.camera.rotation @ turn.T, moved(view.camera.centre)))
        for view in toy.views
    ]
    capture = replace(toy, views=views, points=moved(toy.points))
    world = BrowserWorld.of_capture(capture)
    assert world.home in [view.camera for view in capture.train]
    pose = world.pose_of(world.home)
    assert 2 < np.linalg.norm(pose.position) < 8 and pose.position[2] > 0  # above the ground

    seen = capture.points[world.home.sees(capture.points)]
    camera = world.camera_of(eye_at(pose, 48, 36))
    assert np.abs(camera.centre - world.home.centre).max() < 1e-5 * scale
    assert np.abs(camera.pixels_of(seen)[0] - world.home.pixels_of(seen)[0]).max() < 1.5


def test_a_model_with_its_cameras_opens_as_its_capture_does():
    cameras, points = rigs.in_world(rigs.ring(start=20, end=110), rigs.ball(count=60))
    means = np.float32(points - rigs.SHIFT)
    world = BrowserWorld.of_model(replace(plain_gaussians(), means=means, origin=rigs.SHIFT, cameras=cameras))
    assert world.home in cameras and rigs.degrees_between(world.framing.up, rigs.UP) < 3


def test_a_photo_fits_a_narrow_window(toy):
    world = BrowserWorld.of_capture(toy)
    camera = world.camera_of(eye_at(world.pose_of(world.home, 48 / 100), 48, 100))
    assert camera.fx == pytest.approx(world.home.fx)


@pytest.mark.parametrize(("fixed", "per_pixel"), [(0.005, 4e-8), (0.02, 1e-7), (0.001, 1e-8)])
def test_frames_settle_at_the_size_that_the_time_allows(fixed, per_pixel):
    pacer, window = Pacer(), Camera(3840, 2160, 1, 1, 0, 0)
    for _ in range(40):
        camera = within(window, pacer.pixels)
        pixels = camera.width * camera.height
        pacer.note(pixels, fixed + per_pixel * pixels)
    assert pixels == pytest.approx((FRAME_SECONDS - fixed) / per_pixel, rel=0.02)


def test_frames_are_never_tiny_nor_larger_than_the_window():
    pacer, window = Pacer(), Camera(300, 200, 1, 1, 0, 0)
    pacer.note(100, 10.0)
    assert pacer.pixels == FEWEST_PIXELS
    assert within(window, 1e6) is window
