"""`nsss.render` against the oracle."""

from dataclasses import replace

import numpy as np
import pytest

import nsss
from nsss.devices import open_backend
from nsss.parameters import on_host
from tests import oracle
from tests.scenes import points_at, random_model, subset, tilted_camera

TOLERANCE = 2 / 255
CAMERA = tilted_camera()
STRAIGHT = nsss.Camera(40, 24, 32.0, 32.0, 20.0, 12.0)  # its depths are exact in float32
SKY = (0.2, 0.5, 0.9)


def render(model, camera, device):
    return on_host(nsss.render(model, camera, device))


def assert_matches(image, expected):
    assert image.shape == expected.shape and image.dtype == np.float32
    errors = np.abs(image - expected)
    assert errors.max() <= TOLERANCE
    # Only a pixel right on a cut-off may use that allowance, and there are few of those.
    assert errors.mean() <= TOLERANCE / 100


def check(model, camera, device):
    frame = oracle.draw(model, camera)
    assert frame.choices.counts.any(), "the scene is empty"
    assert_matches(render(model, camera, device), frame.image)
    return frame


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"background": SKY},
        {"kernel": "gaussian"},
        {"cutoff": "t-critical"},
        {"kernel": "gaussian", "cutoff": "t-critical"},
        {"blur": 0.3},
        {"blur": 1.5, "compensate": True},
        {"compensate": True},
        {"near": 4.0},
    ],
    ids=str,
)
def test_each_setting(settings, device):
    check(random_model(CAMERA, **settings), CAMERA, device)


@pytest.mark.parametrize("nu", [1, 1.99, 5, 100, 10_000])
def test_each_tail(nu, device):
    check(random_model(CAMERA, 30, nus=(nu, nu), opacities=(-0.6, 0.999)), CAMERA, device)


def test_tails_out_of_range_are_clamped(device):
    check(random_model(CAMERA, nus=(1e-6, 1e12)), CAMERA, device)


@pytest.mark.parametrize("degree", range(4))
def test_each_degree_of_harmonics(degree, device):
    check(random_model(CAMERA, sh_degree=degree), CAMERA, device)


def test_scoops_raise_the_transmittance_past_one(device):
    frame = check(random_model(CAMERA, opacities=(-0.999, 0.5), background=SKY), CAMERA, device)
    assert frame.transmittances.max() > 2 and frame.image.min() < 0


def test_a_deep_stack_of_scoops_stays_finite(device):
    image = render(random_model(STRAIGHT, 300, sizes=(300, 400), opacities=(-0.99, -0.98)), STRAIGHT, device)
    assert np.isfinite(image).all() and image.max() < -1


def test_an_opaque_pixel_stays_closed_whatever_scoops_lie_behind(device):
    model = random_model(STRAIGHT, 23, sizes=(300, 400), opacities=(0.97, 0.98), background=SKY)
    model.raw_opacities[np.argsort(model.means[:, 2])[3:]] *= -1
    frame = check(model, STRAIGHT, device)
    assert frame.transmittances[-1].max() < oracle.OPAQUE


def test_a_crowded_scene(device):
    frame = check(random_model(CAMERA, 700, sizes=(1, 8), opacities=(-0.3, 0.99)), CAMERA, device)
    assert 0.1 < np.mean(frame.transmittances[-1] < oracle.OPAQUE) < 1


@pytest.mark.parametrize("length", [30, 3000])
def test_needles(length, device):
    model = random_model(CAMERA, 40, sizes=(0.1, 0.5))
    model.log_scales[:, 0] += np.log(length / 0.3)
    check(model, CAMERA, device)


@pytest.mark.parametrize("size", [(1, 1), (1, 35), (35, 1), (3, 5), (16, 16), (32, 32), (33, 31), (131, 67)])
def test_each_size(size, device):
    camera = tilted_camera(*size)
    check(random_model(camera, 40, background=SKY), camera, device)


def test_a_principal_point_outside_the_image(device):
    camera = replace(CAMERA, cx=-20.0, cy=55.0)
    check(random_model(camera), camera, device)


def test_components_beyond_the_margin_reach_in(device):
    check(random_model(CAMERA, sizes=(5, 25), overhang=1.0), CAMERA, device)


def test_a_crop_equals_the_cropped_render(device):
    camera = tilted_camera(90, 70)
    crop = replace(camera, width=45, height=33, cx=camera.cx - 19, cy=camera.cy - 26)
    model = random_model(crop, overhang=0.14)  # farther out, the crop's own margin would clamp the Jacobian
    assert_matches(render(model, crop, device), render(model, camera, device)[26:59, 19:64])


def test_an_origin_in_utm_coordinates(device):
    origin = np.array([512_345.678, 5_412_345.678, 321.0])
    camera = replace(CAMERA, translation=CAMERA.translation - CAMERA.rotation @ origin)
    model = random_model(CAMERA)
    frame = check(replace(model, origin=origin), camera, device)
    np.testing.assert_allclose(frame.image, oracle.render(model, CAMERA), atol=1e-6)


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_units_do_not_matter(factor, device):
    model = random_model(CAMERA, near=3.0)
    scaled = replace(
        model,
        means=model.means * factor,
        log_scales=model.log_scales + np.float32(np.log(factor)),
        settings=replace(model.settings, near=3.0 * factor),
    )
    camera = replace(CAMERA, translation=CAMERA.translation * factor)
    assert_matches(render(scaled, camera, device), oracle.render(model, CAMERA))


def test_no_components_leave_the_background(device):
    image = render(random_model(CAMERA, 0, background=SKY), CAMERA, device)
    np.testing.assert_array_equal(image, np.full((CAMERA.height, CAMERA.width, 3), SKY, np.float32))


@pytest.mark.parametrize("near", [0.2, 0.0])
def test_components_behind_or_at_the_camera_are_dropped(near, device):
    model = random_model(STRAIGHT, near=near)
    model.means[:10, 2] *= -1
    model.means[10:20, 2] = 0
    model.means[20] = 0
    assert_matches(render(model, STRAIGHT, device), oracle.render(subset(model, slice(21, None)), STRAIGHT))


def test_a_component_on_the_near_plane_is_kept(device):
    model = random_model(STRAIGHT, 1, opacities=(0.9, 0.9), near=2.0)
    model.means[0] = 0, 0, 2
    check(model, STRAIGHT, device)


def test_a_zero_quaternion_does_not_turn(device):
    model, unturned = random_model(CAMERA), random_model(CAMERA)
    model.quaternions[::2], unturned.quaternions[::2] = 0, (1, 0, 0, 0)
    assert_matches(render(model, CAMERA, device), oracle.render(unturned, CAMERA))


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_a_quaternion_may_have_any_length(factor, device):
    model = random_model(CAMERA)
    model.quaternions *= factor
    check(model, CAMERA, device)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_collapsed_scales_under_blur(axes, device):
    model = random_model(CAMERA, blur=0.3)
    model.log_scales[::2, :axes] = -200
    check(model, CAMERA, device)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_line_or_a_point_covers_nothing(axes, device):
    model = random_model(CAMERA)
    model.log_scales[::2, :axes] = -200
    assert_matches(render(model, CAMERA, device), oracle.render(subset(model, slice(1, None, 2)), CAMERA))


@pytest.mark.parametrize("log_scale", [3, 10, 30])
def test_a_splat_that_fills_the_screen(log_scale, device):
    model = random_model(CAMERA, 20)
    model.log_scales[0], model.raw_opacities[0] = log_scale, 0.6
    frame = check(model, CAMERA, device)
    assert frame.choices.counts[frame.choices.order == 0].all()


def test_saturated_opacities_are_clipped(device):
    model = random_model(CAMERA, 30, sizes=(4, 9))
    model.raw_opacities[:20], model.raw_opacities[20:25], model.raw_opacities[25:] = 20, -20, 0
    alphas = check(model, CAMERA, device).alphas
    assert (alphas.min(), alphas.max()) == (-oracle.STRONGEST, oracle.STRONGEST)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, -3e38, 100.0])
@pytest.mark.parametrize("name", ["means", "log_scales", "quaternions", "raw_opacities", "log_nus"])
def test_a_wild_shape_keeps_the_picture_finite(name, value, device):
    model = random_model(STRAIGHT, 12)
    rows = getattr(model, name).reshape(len(model), -1)
    rows[0], rows[1, 0], rows[2, -1] = value, value, value
    assert np.isfinite(render(model, STRAIGHT, device)).all()


def test_equal_depths_go_in_the_order_of_the_components(device):
    model = random_model(STRAIGHT, 150)
    model.means[:, 2] = model.means[:, 2].round()
    frame = check(model, STRAIGHT, device)
    backwards = oracle.render(subset(model, slice(None, None, -1)), STRAIGHT)
    assert np.abs(backwards - frame.image).max() > 10 * TOLERANCE


def test_depths_that_differ_in_their_last_bit_or_by_powers_of_ten(device):
    model = random_model(STRAIGHT, 80, near=1e-9)
    rng = np.random.default_rng(0)
    depths = np.concatenate([2 + rng.permutation(40) * 2.0**-22, 10 ** rng.uniform(-6, 9, 40)])
    model.log_scales += np.log(depths / model.means[:, 2])[:, None]
    model.means[:] = points_at(STRAIGHT, STRAIGHT.pixels_of(model.means)[0], depths)
    check(model, STRAIGHT, device)


def test_two_hundred_thousand_splats_in_one_tile():
    camera = nsss.Camera(6, 5, 8.0, 8.0, 3.0, 2.5)
    model = random_model(camera, 200_000, sh_degree=0, sizes=(0.1, 0.3), opacities=(-0.02, 0.02), overhang=0)
    frame = check(model, camera, "cpu")
    assert frame.transmittances.min() > oracle.OPAQUE, "the last splat still counts"


def test_a_renderer_serves_cameras_of_any_size_in_turn(device):
    model = random_model(CAMERA, background=SKY)
    renderer = nsss.Renderer(model, device)
    looking_away = replace(CAMERA, translation=CAMERA.translation - (0, 0, 100))
    cameras = [CAMERA, CAMERA.resized(100, 70), CAMERA.resized(9, 7), looking_away, CAMERA]
    images = [renderer(camera) for camera in cameras]
    for image, camera in zip(images, cameras, strict=True):
        assert_matches(on_host(image), oracle.render(model, camera))


def test_a_model_on_the_gpu_can_be_drawn_on_the_cpu(cuda_device):
    model, xp = random_model(CAMERA), open_backend(cuda_device).xp
    on_gpu = replace(model, **{name: xp.asarray(array) for name, array in model.arrays().items()})
    np.testing.assert_array_equal(nsss.render(on_gpu, CAMERA, "cpu"), nsss.render(model, CAMERA))
