"""`nsss.Trainer`, as a researcher drives it."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import nsss
from nsss.parameters import on_host
from nsss.stages.table import RAW_OPACITY
from nsss.train import schedule
from nsss.train.presets import PAPER
from tests.train.runs import TINY, as_bytes, fit


def built_in(maps, view):
    value, d_rgb = nsss.photo_loss(maps["rgb"], view)
    return value, {"rgb": d_rgb}


def test_breaking_off_looking_and_going_on_ends_as_fit_does(floor):
    trainer = nsss.Trainer(floor, replace(TINY, growth_stop=0))
    assert [progress.step for progress in islice(trainer, 25)] == list(range(1, 26))
    model, camera = trainer.model(), floor.test[0].camera
    assert model.provenance.steps == 25
    np.testing.assert_allclose(trainer.render(camera), nsss.render(model, camera), atol=1e-4)
    assert [progress.step for progress in trainer] == list(range(26, TINY.steps + 1))
    assert not list(trainer) and as_bytes(trainer.model()) == as_bytes(fit(floor, growth_stop=0))


def test_photo_loss_as_one_s_own_gives_the_same_model_and_losses(toy):
    config, losses = replace(TINY, ssim_weight=0.4, background="white", exposure=True), ([], [])
    models = [
        nsss.fit(toy, config, lambda progress, seen=seen: seen.append(progress.loss), loss=loss)
        for seen, loss in zip(losses, (None, built_in), strict=True)
    ]
    assert as_bytes(models[0]) == as_bytes(models[1])
    np.testing.assert_allclose(*losses, rtol=1e-5)


def test_a_loss_gets_maps_in_the_capture_s_units_at_the_size_drawn(device):
    camera = nsss.Camera(97, 64, 80.0, 80.0, 48.0, 32.0, translation=np.array([0, 0, 500.0]))
    views = [nsss.View.of(name, camera, np.full((64, 97, 3), 0.5)) for name in "ab"]
    wall = nsss.Mixture(
        *(np.zeros((1, 3)), np.full((1, 3), 6.0), np.eye(4)[:1], np.ones(1), np.ones(1), np.zeros((1, 1, 3)))
    )
    sizes, depths = [], []

    def nearer(maps, view):
        depth = on_host(maps["depth"])
        assert maps["rgb"].shape[:2] == depth.shape == maps["alpha"].shape == view.photo().mask.shape
        sizes.append((view.camera.width, view.camera.height))
        depths.append(depth.mean())
        return depth.mean(), {"depth": np.full_like(depth, 1 / depth.size)}

    config = nsss.Config(steps=4, device=device, coarse_stop=0.5, position_rate=0.01)
    nsss.fit(nsss.Capture.of(views), config, init=wall, loss=nearer, channels=["depth", "alpha"])
    assert sizes == [(48, 32)] * 2 + [(97, 64)] * 2
    assert depths[0] == pytest.approx(500, rel=1e-5) and (np.diff(depths) < 0).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_stops_the_run(floor, value):
    def loss(maps, view):
        return value if trainer.state.step == 24 else 0.1, {}

    trainer = nsss.Trainer(floor, TINY, loss)
    with pytest.raises(nsss.NsssError, match=rf"diverged: the loss is {value} at step 40\. .*your loss"):
        list(trainer)


def test_so_does_the_built_in_one_also_in_an_export_s_fitting(floor, tmp_path, monkeypatch):
    model = fit(floor)
    monkeypatch.setattr("nsss.cpu.backend.mean_loss", lambda *_: np.nan)
    for run in (lambda: fit(floor), lambda: nsss.export_model(model, tmp_path / "a.ply", floor)):
        with pytest.raises(nsss.NsssError, match="diverged: the loss is nan at step 1"):
            run()


@pytest.mark.parametrize(
    ("result", "words"),
    [(0.5, "must return"), ((0.5, np.zeros(3)), "must return"), ((0.5, {"rgb": np.zeros(3)}), "shape")],
)
def test_a_loss_that_returns_something_else_is_told_so(floor, result, words):
    with pytest.raises((TypeError, ValueError), match=words):
        nsss.Trainer(floor, TINY, lambda maps, view: result).step()


def test_a_strategy_takes_the_place_of_relocation(floor):
    class Halve:
        def before_step(self, state, step):
            steps.append(step)
            if step == 30:
                opacities = state.read(state.tables.parameters, RAW_OPACITY)[:, 0]
                state.keep(np.argsort(opacities)[state.count // 2 :])

    steps = []
    counts = [progress.components for progress in nsss.Trainer(floor, TINY, strategy=Halve())]
    assert steps == list(range(TINY.steps)) and counts == [counts[0]] * 30 + [-(-counts[0] // 2)] * 30


def test_the_cooldown_takes_every_rate_down_in_a_straight_line():
    config = replace(PAPER, steps=1000, cooldown=0.4, sh_interval=0.0, nu_halvings=0)
    for step, share in [(1, 1), (600, 1), (700, 0.78), (900, 0.28), (1000, 0.03)]:
        cooled, plain = (
            schedule.settings_at(each, step, 10) for each in (config, replace(config, cooldown=0))
        )
        rates = [np.hstack([*each.rates, each.dynamics.step**2]) for each in (cooled, plain)]
        np.testing.assert_allclose(rates[0], share * rates[1])


@pytest.mark.parametrize("start", [900, 2000, 30_000])
def test_growth_reaches_the_budget_by_growth_stop_and_never_passes_it(start):
    config, counts = (
        replace(PAPER, preset="paper", steps=2000, components=30_000, growth_stop=0.5),
        {0: start},
    )
    for step in schedule.relocation_rounds(config):
        counts[step] = schedule.count_after(config, step, max(counts.values()))
    assert all(count == 30_000 for step, count in counts.items() if step >= 1000)
    assert (np.diff(list(counts.values())) >= 0).all()


def test_without_growth_stop_growth_is_the_paper_s_five_percent():
    config = replace(PAPER, steps=2000, components=30_000)
    assert [schedule.count_after(config, 100, count) for count in (1000, 29_000)] == [1050, 30_000]


def test_a_loss_may_render_other_views_or_fail_and_the_run_is_the_same(floor):
    def meddling(maps, view):
        trainer.render(floor.test[0].camera.resized(200, 150))
        if trainer.state.step == 20 and not failures:
            failures.append(trainer.state.count)
            raise KeyboardInterrupt
        return built_in(maps, view)

    trainer, failures = nsss.Trainer(floor, TINY, meddling), []
    with pytest.raises(KeyboardInterrupt):
        list(trainer)
    assert len(list(trainer)) == 40 and as_bytes(trainer.model()) == as_bytes(fit(floor))
    with pytest.raises(nsss.NsssError, match="has finished"):
        trainer.step()


def test_a_gradient_that_is_not_finite_stops_the_run(floor):
    with pytest.raises(nsss.NsssError, match="gradients are finite"):
        nsss.Trainer(floor, TINY, lambda maps, view: (0.1, {"rgb": maps["rgb"] * np.nan})).step()


def test_channels_need_a_loss(floor):
    with pytest.raises(nsss.NsssError, match="Give loss="):
        nsss.Trainer(floor, TINY, channels="depth")


def test_a_run_with_its_own_loss_resumes_only_with_one(floor, tmp_path):
    nsss.fit(floor, TINY, output=tmp_path, loss=built_in)
    with pytest.raises(nsss.NsssError, match="own loss"):
        nsss.fit(floor, output=tmp_path, resume=True)
    assert len(nsss.fit(floor, output=tmp_path, resume=True, loss=built_in)) == TINY.components


@pytest.mark.parametrize("stops", [{}, {"recycle_stop": 0.3}, {"growth_stop": 1.0}], ids=str)
def test_an_overgrown_run_returns_to_the_budget_and_no_model_passes_it(floor, stops):
    trainer, counts = nsss.Trainer(floor, replace(TINY, steps=200, growth=0.3, **stops)), []
    for progress in trainer:
        counts.append(progress.components)
        assert len(progress.model()) == min(progress.components, TINY.components)
    assert max(counts) > TINY.components and max(counts) <= 450 and counts[-1] == TINY.components


def test_backgrounds_are_random_unless_the_photos_show_the_run_s_own(floor):
    def backgrounds(capture):
        seen = set()
        nsss.fit(
            capture, replace(TINY, steps=10), loss=lambda _, view: seen.add(view.background) or (0.0, {})
        )
        return seen

    cut_out = [
        nsss.View.of(view.name, view.camera, np.pad(view.photo().over()[:, 16:], [(0, 0), (16, 0), (0, 0)]))
        for view in floor.views
    ]
    assert len(backgrounds(floor)) == 8
    assert backgrounds(nsss.Capture.of(cut_out, floor.points)) == {(0.0, 0.0, 0.0)}
