"""The manual's Python examples run as they are printed."""

import re
from pathlib import Path

import numpy as np
import pytest

import nsss
from nsss.autodiff.loss import LossWeights
from nsss.train.views import TrainingView
from tests.train.runs import RUN_FILES, contents, write_floor

DOCS = Path(__file__).parents[2] / "docs"
NOT_INSTALLED = "tensorboardX", "wandb"


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_floor(Path("data/train"))
    monkeypatch.setattr("nsss.cuda.availability.why_unavailable", lambda: "the examples use NumPy")

    def run(page):
        names = {}
        for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL):
            code = compile(block, page, "exec")
            if not any(package in block for package in NOT_INSTALLED):
                exec(code, names)
        return names

    return run


def test_the_api_s_examples(run_page):
    names = run_page("python.md")
    assert names["image"].shape == (36, 48, 3)
    assert set(contents(Path("runs/refined"))) == RUN_FILES
    assert [view.name for view in names["held_out"]] == [view.name for view in names["own"].test] == ["a.png"]


def test_the_examples_of_extending_the_trainer_and_their_derivatives(run_page):
    names = run_page("extending.md")
    assert names["early"].provenance.steps == 100 and names["model"].settings.kernel == "flat"

    first, random = names["capture"].train[0], np.random.default_rng(0)
    view = TrainingView(first.name, first.camera, (0.0, 0.0, 0.0), LossWeights(0.0), first.photo())
    maps = {"rgb": random.random((36, 48, 3)), "alpha": random.random((36, 48))}
    maps["depth"] = random.uniform(0.1, 2, (36, 48))
    for loss, channel in [("loss", "rgb"), ("covered", "alpha"), ("covered", "depth")]:
        gradient = names[loss](maps, view)[1][channel]
        step = 1e-3 * np.sign(gradient)
        after, before = (names[loss](maps | {channel: maps[channel] + s * step}, view)[0] for s in (1, -1))
        assert (after - before) / 2 == pytest.approx(np.sum(gradient * step), rel=0.01)

    flat, m = names["Flat"](), np.linspace(0.1, 6, 9)
    nsss.gradcheck(lambda m: -np.log(flat.falloff(m, 0)), lambda m, d: d * flat.slopes(m, 0)[0], [m])
    np.testing.assert_allclose(flat.cut(1 / flat.falloff(m, 0), 0), m)
