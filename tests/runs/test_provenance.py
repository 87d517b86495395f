"""A run's models know their training photos, and its scores are of views that no start has seen."""

import csv
import json
from dataclasses import replace

import nsss
from nsss.evaluate.split import split_of
from tests.cli.commands import succeed
from tests.runs.test_report import page_of
from tests.train.runs import fit, stop


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_every_model_of_a_run_is_stamped(floor, tmp_path):
    models = []
    models.append(fit(floor, lambda progress: models.append(progress.model()), steps=2, holdout=0))
    stop(floor, tmp_path, 3, holdout=0)
    models.append(nsss.load(tmp_path))
    assert [model.provenance.steps for model in models] == [1, 2, 2, 3]
    assert all(split_of(model, floor).test == [] for model in models)


def test_views_that_the_start_saw_are_not_held_out_even_after_a_resume(floor, tmp_path, caplog):
    stop(floor, tmp_path, 3, init=fit(floor, steps=7, holdout=0), steps=20)
    model = nsss.fit(floor, output=tmp_path, resume=True)
    assert (model.provenance.earlier_steps, metrics_of(tmp_path)["split"]) == (7, "train")
    assert not any(
        row["test_psnr"] for row in csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    )
    assert "trained on all of the held-out photos" in caplog.text
    text = page_of(tmp_path).text
    assert "had been trained for 7 steps" in text and "trained on 1 of the views" in text


def test_only_a_foreign_start_makes_the_split_assumed(floor, tmp_path):
    own = fit(floor, steps=2)
    for name, start, assumed in [("own", own, False), ("foreign", replace(own, provenance=None), True)]:
        fit(floor, output=tmp_path / name, init=start, steps=2)
        metrics, text = metrics_of(tmp_path / name), page_of(tmp_path / name).text
        assert (metrics["split"], metrics["split_assumed"]) == ("test", assumed)
        assert "started from another model" in text and ("split is assumed" in text) == assumed


def test_a_start_of_0_2_0_that_saw_every_photo_leaves_none_held_out(toy, tmp_path):
    model = fit(toy, output=tmp_path / "old", holdout=0, steps=200)
    replace(model, provenance=None).save(tmp_path / "old/model.ply")
    fit(toy, output=tmp_path / "new", init=tmp_path / "old", steps=2)
    metrics, found = (
        metrics_of(tmp_path / "new"),
        json.loads(succeed("eval", tmp_path / "new", "--json").stdout),
    )
    assert (metrics["split"], len(metrics["views"])) == ("train", len(toy.views))
    assert found.items() <= metrics.items()


def test_a_start_from_another_scene_is_remarked(floor, toy, caplog):
    fit(floor, init=fit(floor, steps=1), steps=1)
    assert "--init" not in caplog.text
    fit(floor, init=fit(toy, steps=1), steps=1)
    assert "leave out --init" in caplog.text
