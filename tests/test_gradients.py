"""`nsss.render_vjp` against central differences of the oracle, which holds its order and cut-offs fixed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import nsss
from nsss.exposures import Exposures
from nsss.parameters import on_host
from tests import oracle
from tests.scenes import converted, points_at, random_model, subset, tilted_camera

TOLERANCE = 1e-3  # the kernels' ln(1 + x)/x and its slope are good to this
ROUNDING = 1e-6  # what lies behind a splat is found by subtraction, so hidden ones share the front's error
STEP = 1e-6
CAMERA = tilted_camera(21, 18)
SKY = (0.2, 0.5, 0.9)


def image_gradient(camera):
    return np.random.default_rng(1).normal(0.3, 1, (camera.height, camera.width, 3)).astype(np.float32)


def gradients(model, camera, device):
    _, pullback = nsss.render_vjp(model, camera, device)
    return {name: on_host(array) for name, array in pullback(image_gradient(camera)).arrays().items()}


def slope(model, camera, choices, name, direction):
    """The derivative of `image · image_gradient` along a direction in one of the arrays, and its size.

    Pixels' shares of a derivative can cancel by chance, so errors are measured against the shares' norm.
    """
    model = converted(model, np.float64)
    after, before = (
        oracle.draw(replace(model, **{name: getattr(model, name) + step * direction}), camera, choices).image
        for step in (STEP, -STEP)
    )
    shares = (after - before) / (2 * STEP) * image_gradient(camera)
    return shares.sum(), np.linalg.norm(shares)


def small_model(count=5, **options):
    defaults = {"sh_degree": 0, "sizes": (1.5, 5), "nus": (1.1, 300), "overhang": -0.1, "background": SKY}
    return random_model(CAMERA, count, **defaults | options)


def scoops():
    model = small_model(opacities=(-0.95, -0.6))
    model.raw_opacities[::2] *= -0.5
    assert oracle.draw(model, CAMERA).transmittances[:-1].max() > 1.5
    return model


def clipped():
    model = small_model(4, sizes=(9, 16))
    model.raw_opacities[:] = 3.5, -3.5, 0.5, -4
    alphas = oracle.draw(model, CAMERA).alphas
    assert min(np.sum(alphas == oracle.STRONGEST), np.sum(alphas == -oracle.STRONGEST)) >= 3
    return model


def opaque():
    model = small_model(6, sizes=(15, 30), opacities=(0.96, 0.98))
    assert 0.1 < np.mean(oracle.draw(model, CAMERA).transmittances[-2] < oracle.OPAQUE) < 1
    return model


def beyond_the_margin():
    model = small_model(sizes=(5, 14), opacities=(0.4, 0.9))
    pixels = np.array([[-9, 8], [31, 6], [12, -8], [7, 27], [-7, 25]])
    model.means[:] = points_at(CAMERA, pixels, CAMERA.pixels_of(model.means)[1])
    assert oracle.draw(model, CAMERA).choices.counts.any(axis=(1, 2)).all()
    return model


def view_dependent():
    """So wide that most of a centre's gradient comes through the direction that it is seen from."""
    model = small_model(3, sh_degree=3, sizes=(30, 60))
    model.harmonics[:, 1:] *= 3
    model.harmonics[0, 0, 0] = -9  # this channel is clamped at zero
    return model


def needles():
    model = small_model(sizes=(0.2, 0.5))
    model.log_scales[:, 0] += np.log(100)
    return model


SCENES = {
    "plain": lambda: small_model(sh_degree=1),
    "scoops": scoops,
    "clipped": clipped,
    "opaque": opaque,
    "beyond the margin": beyond_the_margin,
    "view dependent": view_dependent,
    "needles": needles,
    "cauchy": lambda: small_model(nus=(1.001, 1.001)),
    "nearly gaussian": lambda: small_model(nus=(5000, 5000)),
    "tails out of range": lambda: replace(small_model(), log_nus=np.float32([-1, 12, 1, 3, -0.1])),
    "gaussian": lambda: small_model(kernel="gaussian"),
    "polynomial": lambda: small_model(kernel="polynomial", nus=(1.01, 20), sh_degree=1),
    "t-critical": lambda: small_model(cutoff="t-critical"),
    "blur": lambda: small_model(sizes=(0.3, 3), blur=0.6),
    "compensation": lambda: small_model(sizes=(0.3, 3), blur=0.6, compensate=True),
}


@cache
def scene_and_differences(scene):
    model = SCENES[scene]()
    choices = oracle.draw(model, CAMERA).choices
    differences = {}
    for name, array in model.arrays().items():
        units = np.eye(array.size).reshape(-1, *array.shape)
        differences[name] = np.transpose([slope(model, CAMERA, choices, name, unit) for unit in units])
    return model, differences


@pytest.mark.parametrize("scene", SCENES)
def test_every_element_of_every_parameter(scene, device):
    model, differences = scene_and_differences(scene)
    for name, found in gradients(model, CAMERA, device).items():
        assert found.shape == getattr(model, name).shape and found.dtype == np.float32
        expected, sizes = differences[name].reshape(2, len(model), -1)
        errors = np.abs(found.reshape(expected.shape) - expected)
        assert (errors.max(axis=1) <= TOLERANCE * sizes.max(axis=1) + ROUNDING * sizes.max()).all(), name


def test_a_photo_s_exposure_and_vignetting_in_the_picture_and_its_gradients(device):
    model = small_model(sh_degree=1, overhang=0.2)
    neutral, model.exposures = (
        nsss.render(model, CAMERA),
        Exposures(1.3).with_gains([CAMERA], [(1.2, 0.9, 0.7)]),
    )
    drawing = oracle.draw(model, CAMERA)
    np.testing.assert_allclose(on_host(nsss.render(model, CAMERA, device)), drawing.image, atol=1e-3)
    assert np.abs(drawing.image - neutral).max() > 0.05
    beside = nsss.render(model, nudged(CAMERA, "translation", np.full(3, 1e-6)))
    np.testing.assert_allclose(
        beside, nsss.render(replace(model, exposures=Exposures(1.3)), CAMERA), atol=1e-4
    )
    for name, found in gradients(model, CAMERA, device).items():
        direction = np.random.default_rng(0).normal(size=found.shape)
        expected, size = slope(model, CAMERA, drawing.choices, name, direction)
        assert abs(np.sum(found * direction) - expected) <= TOLERANCE * size, name


def maps_of(drawing):
    return {"rgb": drawing.image, "depth": drawing.depth, "alpha": drawing.alpha}


@pytest.mark.parametrize("channels", [("rgb", "depth", "alpha"), ("depth",), ("alpha",)], ids="+".join)
@pytest.mark.parametrize(
    "scene", ["plain", "scoops", "clipped", "opaque", "beyond the margin", "compensation"]
)
def test_depth_and_alpha_and_every_element_of_their_gradients(scene, channels, device):
    model = SCENES[scene]()
    drawing, (maps, pullback) = (
        oracle.draw(model, CAMERA),
        nsss.render_vjp(model, CAMERA, device, channels=channels),
    )
    sound = (np.abs(drawing.alpha) > 0.05) | (
        drawing.alpha == 0
    )  # a mean over almost no weight has no digits
    assert tuple(maps) == channels and sound.mean() > 0.5
    for name, found in maps.items():
        np.testing.assert_allclose(on_host(found)[sound], maps_of(drawing)[name][sound], rtol=2e-3, atol=2e-4)

    d_rgb = image_gradient(CAMERA)
    d_maps = {"rgb": d_rgb, "depth": d_rgb[..., 0] * sound, "alpha": d_rgb[..., 1]}
    gradient, model = pullback({name: d_maps[name] for name in channels}), converted(model, np.float64)

    def shares(after, before):
        after, before = (maps_of(oracle.draw(*each, drawing.choices)) for each in (after, before))
        return np.concatenate([((after[c] - before[c]) / (2 * STEP) * d_maps[c]).ravel() for c in channels])

    for name, array in model.arrays().items():
        steps = STEP * np.eye(array.size).reshape(-1, *array.shape)
        moved = (
            [(replace(model, **{name: array + side * step}), CAMERA) for side in (1, -1)] for step in steps
        )
        expected = np.array([shares(*pair) for pair in moved])
        errors = np.abs(on_host(getattr(gradient, name)).ravel() - expected.sum(axis=1))
        assert errors.max() <= TOLERANCE * np.linalg.norm(expected, axis=1).max() + ROUNDING * np.linalg.norm(
            d_rgb[..., 1]
        ), name
    for part in ("translation", "turn"):
        moved = (
            [(model, nudged(CAMERA, part, side * step)) for side in (1, -1)] for step in STEP * np.eye(3)
        )
        expected = np.array([shares(*pair) for pair in moved])
        errors = np.abs(getattr(gradient.camera, part) - expected.sum(axis=1))
        assert errors.max() <= TOLERANCE * np.linalg.norm(expected, axis=1).max() + ROUNDING * np.linalg.norm(
            d_rgb[..., 1]
        ), part


def test_channels_that_do_not_exist_or_were_not_drawn_are_refused():
    for channels in (["normal"], [], ["nu"]):
        with pytest.raises(nsss.NsssError, match="rgb, alpha, depth"):
            nsss.render_vjp(small_model(), CAMERA, channels=channels)
    maps, pullback = nsss.render_vjp(small_model(), CAMERA, channels=["alpha"])
    with pytest.raises(ValueError, match="not among the channels"):
        pullback({"depth": maps["alpha"]})
    with pytest.raises(TypeError, match="dictionary"):
        pullback(maps["alpha"])


def nudged(camera, part, change):
    turn = Rotation.from_rotvec(change).as_matrix()
    return {
        "rotation": replace(camera, rotation=turn @ camera.rotation),
        "translation": replace(camera, translation=camera.translation + change),
        "turn": replace(camera, rotation=turn @ camera.rotation, translation=turn @ camera.translation),
    }[part]


@pytest.mark.parametrize("scene", [*SCENES, "crowd", "shifted"])
def test_the_camera_s_gradient(scene, device):
    camera, model = crowd_and_slopes()[:2] if scene == "crowd" else (CAMERA, SCENES.get(scene, small_model)())
    if scene == "shifted":
        model = replace(model, means=model.means - np.float32([3, -2, 5]), origin=np.array([3.0, -2, 5]))
    found = nsss.render_vjp(model, camera, device)[1](image_gradient(camera)).camera
    model = converted(model, np.float64)
    choices = oracle.draw(model, camera).choices
    for part in ("rotation", "translation", "turn"):
        after, before = (
            np.array(
                [oracle.draw(model, nudged(camera, part, unit), choices).image for unit in step * np.eye(3)]
            )
            for step in (STEP, -STEP)
        )
        shares = ((after - before) / (2 * STEP) * image_gradient(camera)).reshape(3, -1)
        errors = np.abs(getattr(found, part) - shares.sum(axis=1))
        assert errors.max() <= TOLERANCE * np.linalg.norm(shares, axis=1).max(), part


def test_each_tail_s_gradient_keeps_its_own_digits_at_five_thousand(device):
    model, differences = scene_and_differences("nearly gaussian")
    expected, _ = differences["log_nus"]
    np.testing.assert_allclose(gradients(model, CAMERA, device)["log_nus"], expected, rtol=TOLERANCE)


@cache
def crowd_and_slopes():
    camera = tilted_camera(70, 41)
    model = random_model(camera, 150, sizes=(1.5, 16), opacities=(-0.4, 0.98), background=SKY)
    choices, rng = oracle.draw(model, camera).choices, np.random.default_rng(0)
    directions = [(name, rng.normal(size=array.shape)) for name, array in 2 * [*model.arrays().items()]]
    return camera, model, [(*pair, slope(model, camera, choices, *pair)) for pair in directions]


def test_a_crowd_over_many_tiles_along_random_directions(device):
    camera, model, slopes = crowd_and_slopes()
    found = gradients(model, camera, device)
    for name, direction, (expected, size) in slopes:
        assert abs(np.sum(found[name] * direction) - expected) <= TOLERANCE * size, name


def test_unseen_and_broken_components_get_no_gradient_and_disturb_no_other(device):
    model = small_model(12)
    model.means[5] = CAMERA.centre
    model.means[6:8] = points_at(CAMERA, np.array([[10, 9], [900, 9]]), np.array([-3.0, 3.0]))
    model.raw_opacities[8:10] = 0, 0.003
    model.means[10], model.log_scales[11] = np.nan, -200
    alone = gradients(subset(model, slice(5)), CAMERA, device)
    for name, found in gradients(model, CAMERA, device).items():
        assert not found[5:].any(), name
        np.testing.assert_allclose(found[:5], alone[name], atol=1e-5 * np.abs(alone[name]).max())
    with_them, without = (
        nsss.render_vjp(each, CAMERA, device)[1](image_gradient(CAMERA)).camera.turn
        for each in (model, subset(model, slice(5)))
    )
    np.testing.assert_allclose(with_them, without, rtol=1e-4)


@pytest.mark.parametrize("compensate", [False, True])
def test_degenerate_components_get_finite_gradients(compensate, device):
    model = small_model(8, opacities=(0.3, 0.6), blur=0.3, compensate=compensate)
    model.quaternions[0] = 0
    model.log_scales[1], model.log_scales[2, :2], model.log_scales[3, 0] = -200, -200, -200
    model.log_scales[4], model.log_scales[5, 0] = 10, 10
    model.raw_opacities[6:] = 20, -20
    for name, found in gradients(model, CAMERA, device).items():
        assert np.isfinite(found).all(), name


def test_no_components_have_an_empty_gradient(device):
    model = small_model(0)
    for name, found in gradients(model, CAMERA, device).items():
        assert found.shape == getattr(model, name).shape


def test_a_pullback_can_be_called_again(device):
    _, pullback = nsss.render_vjp(small_model(), CAMERA, device)
    d_image = image_gradient(CAMERA)
    once, doubled = pullback(d_image).arrays(), pullback(2 * d_image).arrays()
    for name, array in once.items():
        expected = 2 * on_host(array)
        np.testing.assert_allclose(on_host(doubled[name]), expected, atol=1e-5 * np.abs(expected).max())


def test_a_pullback_refuses_another_shape(device):
    _, pullback = nsss.render_vjp(small_model(), CAMERA, device)
    with pytest.raises(ValueError, match="shape"):
        pullback(np.zeros((CAMERA.width, CAMERA.height, 3), np.float32))
