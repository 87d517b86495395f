"""What a run writes, and what it must leave alone."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import nsss
from nsss.cuda.backend import CudaBackend
from nsss.runs.default_folder import default_folder
from tests.capture import scenes
from tests.train.runs import RUN_FILES, as_bytes, contents, fit, stop, write_floor


def test_a_finished_run_holds_its_files_and_the_capture_is_untouched(floor, tmp_path):
    before, seen = contents(floor.root), {}
    model = fit(floor, lambda now: seen.setdefault(now.step, set(contents(tmp_path))), output=tmp_path)
    assert "log.csv" in seen[1] and "metrics.json" not in seen[60]
    assert set(contents(tmp_path)) == RUN_FILES
    assert contents(floor.root) == before

    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["psnr"] == nsss.score(model, floor.test).psnr
    assert (metrics["steps"], metrics["device"], metrics["components"]) == (60, "cpu", len(model))
    *_, last = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert float(last["test_psnr"]) == pytest.approx(metrics["psnr"], abs=0.01)
    assert float(last["seconds"]) == pytest.approx(metrics["train_seconds"], abs=0.001)


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(floor, tmp_path):
    fit(floor, output=tmp_path, steps=2)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(nsss.NsssError, match=r"already holds.*--overwrite"):
        fit(floor, output=tmp_path)
    with pytest.raises(nsss.NsssError, match="would replace"):
        fit(floor, output=tmp_path, init=tmp_path, overwrite=True)
    with pytest.raises(nsss.NsssError, match="does not go with --overwrite"):
        fit(floor, output=tmp_path, resume=True, overwrite=True)
    assert contents(tmp_path) == before
    stop(floor, tmp_path, 3, overwrite=True)
    assert set(contents(tmp_path)) == RUN_FILES - {"metrics.json", "report.html"} | {"notes.txt"}


def test_a_finished_run_without_its_checkpoint_is_not_trained_over(floor, tmp_path):
    fit(floor, output=tmp_path, steps=2)
    (tmp_path / "checkpoint.npz").unlink()
    with pytest.raises(nsss.NsssError, match="already holds"):
        fit(floor, output=tmp_path, resume=True)


@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"resume": True}])
def test_a_users_own_config_is_never_replaced(floor, tmp_path, options):
    (tmp_path / "config.toml").write_bytes(b"steps = 5  # mine")
    with pytest.raises(nsss.NsssError, match="not written by a run"):
        fit(floor, output=tmp_path, **options)
    assert contents(tmp_path) == {"config.toml": b"steps = 5  # mine"}


def test_a_second_run_is_kept_out_even_with_overwrite(floor, tmp_path):
    def intrude(_):
        for options in ({"overwrite": True}, {"resume": True}):
            with pytest.raises(nsss.NsssError, match="Another nsss is training"):
                fit(floor, output=tmp_path, steps=2, **options)

    model = fit(floor, intrude, output=tmp_path, steps=2)
    assert as_bytes(nsss.load(tmp_path)) == as_bytes(model)


def test_an_output_inside_the_capture_or_under_a_file_is_refused(floor, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(nsss.NsssError, match="inside the capture"):
        fit(floor, output=floor.root / "runs/a")
    with pytest.raises(nsss.NsssError, match="not a folder"):
        fit(floor, output=tmp_path / "file/run")


@pytest.mark.parametrize("name", ["a.png", "b.png"], ids=["held out", "trained on"])
def test_a_truncated_photo_leaves_no_run_and_spares_the_old_one(tmp_path, name):
    capture = nsss.read_capture(write_floor(tmp_path / "data"))
    fit(capture, output=tmp_path / "old", steps=1)
    before, photo = contents(tmp_path / "old"), capture.root / "images" / name
    photo.write_bytes(photo.read_bytes()[:200])
    for output in ("runs/new", "old"):
        with pytest.raises(nsss.NsssError, match=name):
            fit(capture, output=tmp_path / output, overwrite=True)
    assert not (tmp_path / "runs").exists()
    assert contents(tmp_path / "old") == before


def test_with_every_held_out_photo_masked_the_training_views_are_scored(tmp_path):
    scenes.save(write_floor(tmp_path / "data") / "masks/a.png", np.zeros((36, 48), np.uint8))
    fit(nsss.read_capture(tmp_path / "data"), output=tmp_path / "run", steps=2)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["split"] == "train"


def test_the_default_folder_is_a_free_one_or_the_captures_own_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (nsss.read_capture(write_floor(tmp_path / place / "hall")) for place in "ab")
    for capture, name in ((first, "hall"), (second, "hall-2")):
        assert default_folder(capture, resume=True) == Path("runs", name)
        fit(capture, output=Path("runs", name), steps=1)
    assert default_folder(first, resume=True) == Path("runs/hall")
    assert default_folder(first, resume=False) == Path("runs/hall-3")
    monkeypatch.chdir(first.root)
    assert default_folder(first, resume=False) == tmp_path.resolve() / "a/runs/hall"


def test_a_run_too_large_for_memory_is_refused_at_once(floor, tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))
    with pytest.raises(nsss.NsssError, match=r"1\.0 GB is free\. Lower --components"):
        fit(floor, output=tmp_path / "run", components=5_000_000)
    assert not (tmp_path / "run").exists()


def test_a_run_too_large_for_the_gpu_is_refused_at_once(floor, cuda_device, monkeypatch):
    monkeypatch.setattr(CudaBackend, "free_bytes", lambda _: 10**8)
    with pytest.raises(nsss.NsssError, match="on the GPU, which has 100 MB free"):
        fit(floor, device=cuda_device, components=1_000_000)


def test_a_trained_model_s_file_knows_which_way_is_up(toy, tmp_path):
    fit(toy, output=tmp_path, steps=2)
    remembered = nsss.load(tmp_path).cameras
    np.testing.assert_allclose(
        [c.centre for c in remembered], [v.camera.centre for v in toy.train], atol=1e-4
    )
