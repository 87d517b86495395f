from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.export.cameras import likely_cameras
from nsss.export.nearest import nearest_gaussians
from nsss.export.placing import RigidMotion, harmonics_at
from nsss.export.unseen import seen
from nsss.files.layouts import GAUSSIAN_VIEWERS
from nsss.paths.framing import Framing
from nsss.rendering import render
from tests.files.models import UTM, plain_gaussians
from tests.paths import rigs
from tests.scenes import random_model, tilted_camera


@pytest.mark.parametrize("sh_degree", range(4))
def test_a_placed_model_looks_the_same_from_a_placed_camera(sh_degree):
    camera = tilted_camera()
    model = replace(random_model(camera, sh_degree=sh_degree), origin=UTM)
    model.quaternions[0] = 0
    camera = replace(camera, translation=camera.translation - camera.rotation @ UTM)
    motion = RigidMotion(Rotation.from_rotvec([1.1, -0.4, 2.0]).as_matrix(), UTM + 3)
    placed = render(motion.model(model), motion.camera(camera), "cpu")
    np.testing.assert_allclose(placed, render(model, camera, "cpu"), atol=1e-4)


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 1, 0), (0, -1, 0), (0.6, 0, -0.8)])
def test_upright_is_minus_y(up):
    rotation = RigidMotion.upright(Framing(np.zeros(3), np.array(up, float), 1.0)).rotation
    np.testing.assert_allclose(rotation @ up, [0, -1, 0], atol=1e-12)
    assert np.linalg.det(rotation) == pytest.approx(1)


def test_cameras_that_look_straight_down_are_stood_upright_too():
    rotation = RigidMotion.upright(Framing(np.zeros(3), rigs.Z, 4.0), rigs.survey()).rotation
    np.testing.assert_allclose(rotation @ rigs.Z, [0, -1, 0], atol=1e-12)


@pytest.mark.parametrize("compensate", [False, True])
def test_the_nearest_gaussians_allow_for_the_viewers_blur(compensate):
    camera = Camera(48, 48, 200, 200, 24, 24)
    options = {"opacities": (0.2, 0.5), "overhang": -0.1, "blur": 0.1, "compensate": compensate}
    model = random_model(camera, sizes=(0.6, 0.6), kernel="gaussian", **options)
    truth = render(model, camera, "cpu")
    nearest, as_it_is = (
        nearest_gaussians(model, [camera], GAUSSIAN_VIEWERS),
        replace(model, settings=GAUSSIAN_VIEWERS),
    )
    assert np.abs(render(nearest, camera, "cpu") - truth).max() < 0.01
    assert np.abs(render(as_it_is, camera, "cpu") - truth).max() > 0.05


def test_hidden_components_and_those_out_of_view_are_unseen(device):
    model, camera = plain_gaussians(7), Camera(16, 16, 16, 16, 8, 8)
    walls = [(0, 0, depth) for depth in (3, 4, 5)]
    model.means[:] = [(0, 0, 2), (0.3, 0, 2), *walls, (0, 0, 6), (9, 0, 2)]
    model.log_scales[:] = np.log([0.1, 0.1, 100, 100, 100, 0.1, 0.1])[:, None]
    model.raw_opacities[:] = [1, -1, 9, 9, 9, 9, 9]
    model.harmonics[0, 0] = -9  # black, which hides what is behind it all the same
    assert seen(model, [camera], device)[[0, 1, 2, 5, 6]].tolist() == [True, True, True, False, False]


def test_made_up_cameras_stand_on_the_side_that_was_photographed():
    model, sight = plain_gaussians(300), np.array([0.6, 0.0, 0.8])
    model.harmonics[:, 1:] = 0.1 * model.harmonics[:, :1] * harmonics_at(sight[None]).T[1:]
    cameras = likely_cameras(model, 20, seed=0)
    assert min(camera.rotation[2] @ sight for camera in cameras) > 0.9
    assert min(camera.sees(model.means).mean() for camera in cameras) > 0.05
