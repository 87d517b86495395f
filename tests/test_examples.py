import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import integrate

import nsss
from examples import custom_loss, depth_loss, kernel_family, torus
from nsss.autodiff.loss import LossWeights
from nsss.families import family_named
from nsss.parameters import on_host
from nsss.train.views import TrainingView
from tests import oracle
from tests.scenes import random_model, tilted_camera

STEPS = 150


@pytest.fixture(scope="module")
def plain(toy):
    return nsss.fit(toy, nsss.Config(steps=STEPS, device="cpu"))


def test_a_scoop_makes_the_best_ring_of_two_components(tmp_path, capsys):
    torus.main(tmp_path / "torus.png")
    lines = capsys.readouterr().out.splitlines()[1:]
    psnrs = {name: float(score.split()[0]) for name, score in (line.split(":") for line in lines)}
    assert psnrs["splat + scoop"] > max(psnrs["2 splats"], psnrs["splat + black splat"]) + 2
    with Image.open(tmp_path / "torus.png") as picture:
        assert picture.size == (6 * torus.SIZE, torus.SIZE)


def test_the_custom_loss_has_the_right_gradient_and_lowers_the_error_in_the_middle(toy, plain):
    view = TrainingView("a", toy.train[0].camera, (0.0, 0.0, 0.0), LossWeights(0.0), toy.train[0].photo())
    image = nsss.render(plain, view.camera).astype(float)
    d_image = custom_loss.loss({"rgb": image}, view)[1]["rgb"]
    step = 1e-4 * np.sign(d_image)
    after, before = (custom_loss.loss({"rgb": image + side * step}, view)[0] for side in (1, -1))
    assert (after - before) / 2 == pytest.approx(np.sum(d_image * step), rel=0.02)

    def middle_error(model):
        errors = np.array([nsss.render(model, v.camera) - v.photo().over() / 255 for v in toy.train])
        height, width = errors.shape[1:3]
        return np.mean(abs(errors)[:, height // 4 : -height // 4, width // 4 : -width // 4])

    assert middle_error(custom_loss.train(toy, STEPS)) < middle_error(plain)


def test_the_depth_loss_brings_surfaces_to_the_points(toy, plain):
    def error(model):
        depths = {view.camera: nsss.render(model, view.camera, channels=["depth"]) for view in toy.train}
        errors = [depth_loss.depth_errors(maps["depth"], at, toy.points)[1] for at, maps in depths.items()]
        return np.median(np.abs(np.concatenate(errors)))

    assert error(depth_loss.train(toy, STEPS)) < 0.9 * error(plain)


def test_a_new_family_is_short_trains_and_is_saved_by_name(toy, plain, tmp_path):
    assert len(Path(kernel_family.__file__).read_text(encoding="utf-8").splitlines()) < 50
    model = kernel_family.train(toy, STEPS).on_host()
    assert (
        nsss.score(model, toy.test).psnr > nsss.score(plain, toy.test).psnr - 1 and model.log_nus.std() > 0.1
    )
    assert nsss.Trainer(toy, nsss.Config(steps=5), init=model).config.kernel == "bounded"
    model.save(path := tmp_path / "model.ply")
    assert nsss.load(path).settings == model.settings
    assert any("kernel = bounded" in loss for loss in model.save(tmp_path / "other.ply", format="sss"))
    command = [sys.executable, "-c", "from nsss.cli.main import main; main()", "inspect", path]
    elsewhere = subprocess.run(command, capture_output=True, text=True)
    assert elsewhere.returncode and "kernel is 'bounded'" in elsewhere.stderr


def test_a_new_family_s_picture_and_gradients_match_the_oracle(device, monkeypatch):
    monkeypatch.setattr(oracle, "falloff", lambda m, nus: np.maximum(1 - m / 8, 0) ** (1 + 4 / nus))
    monkeypatch.setattr(oracle, "exact_cut", lambda o, nus: 8 * (1 - (255 * abs(o)) ** (-1 / (1 + 4 / nus))))
    camera = tilted_camera(21, 18)
    model = random_model(camera, 6, sizes=(1.5, 5), nus=(1.1, 9), kernel="bounded")
    (image, pullback), drawn = nsss.render_vjp(model, camera, device), oracle.draw(model, camera)
    np.testing.assert_allclose(on_host(image), drawn.image, atol=1e-4)
    for name, gradient in pullback(np.ones_like(drawn.image)).arrays().items():
        step = 1e-6 * np.sign(on_host(gradient), dtype=float)
        after, before = (
            oracle.draw(
                replace(model, **{name: getattr(model, name) + side * step}), camera, drawn.choices
            ).image
            for side in (1, -1)
        )
        assert np.sum(on_host(gradient) * step) == pytest.approx(np.sum(after - before) / 2, rel=1e-3), name


def test_a_new_family_s_line_integral_matches_quadrature():
    def along_a_line(power):
        return integrate.quad(lambda x: (1 - x * x) ** (power * (0.5 + 4 * 0.3)), -1, 1)[0]

    integral = partial(family_named("bounded").line_integral, tau=0.3)
    assert integral(3) / integral(1) == pytest.approx(along_a_line(3) / along_a_line(1))
