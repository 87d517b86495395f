"""What a user changed or put in a run's folder is never lost unasked."""

import os
import shutil

import pytest

import nsss
from tests.train.runs import RUN_FILES, contents, fit, stop

with_and_without_ledger = pytest.mark.parametrize("as_of_0_2_0", [False, True])
OPTIONS = {"steps": 8, "exposure": True}


def edit(path):
    if path.suffix == ".ply":
        nsss.load(path).subset(slice(5)).save(path)
    else:
        path.write_bytes(path.read_bytes() + (b"# mine\n" if path.suffix != ".json" else b" "))
    later = path.stat().st_mtime + 5
    os.utime(path, (later, later))
    return path.read_bytes()


@with_and_without_ledger
def test_resuming_a_finished_run_leaves_every_edited_file(floor, tmp_path, as_of_0_2_0, caplog):
    fit(floor, output=tmp_path, **OPTIONS)
    if as_of_0_2_0:
        (tmp_path / ".written.json").unlink()
    fit(floor, output=tmp_path, resume=True, **OPTIONS)
    assert "has changed" not in caplog.text
    names = RUN_FILES - {"checkpoint.npz", ".written.json"} | {"corrections.json"}
    edited = {name: edit(tmp_path / name) for name in names}
    fit(floor, output=tmp_path, resume=True, **OPTIONS)
    assert edited.items() <= contents(tmp_path).items() and "model.ply has changed" in caplog.text


@with_and_without_ledger
def test_a_stopped_run_whose_model_was_edited_waits_until_it_is_renamed(floor, tmp_path, as_of_0_2_0):
    stop(floor, tmp_path, 4, **OPTIONS)
    if as_of_0_2_0:
        (tmp_path / ".written.json").unlink()
    edited = {name: edit(tmp_path / name) for name in ("model.ply", "config.toml", "log.csv")}
    with pytest.raises(nsss.NsssError, match=r"model\.ply has changed.*Rename"):
        fit(floor, output=tmp_path, resume=True, **OPTIONS)
    assert edited.items() <= contents(tmp_path).items()
    (tmp_path / "model.ply").rename(tmp_path / "crop.ply")
    fit(floor, output=tmp_path, resume=True, **OPTIONS)
    assert set(edited.values()) <= set(contents(tmp_path).values())


def test_a_stopped_run_without_a_ledger_knows_its_own_files(floor, tmp_path):
    stop(floor, tmp_path, 4, **OPTIONS)
    (tmp_path / ".written.json").unlink()
    fit(floor, output=tmp_path, resume=True, **OPTIONS)
    assert set(contents(tmp_path)) == RUN_FILES | {"corrections.json"}


def test_a_model_saved_there_during_the_run_is_kept(floor, tmp_path):
    fit(floor, lambda _: (tmp_path / "model.ply").write_bytes(b"mine"), output=tmp_path, steps=2)
    assert (tmp_path / "model.kept-1.ply").read_bytes() == b"mine" and len(nsss.load(tmp_path))


@pytest.mark.parametrize("options", [{}, {"resume": True}])
def test_a_model_without_a_checkpoint_is_not_trained_over(floor, tmp_path, options):
    stop(floor, tmp_path, 4)
    (tmp_path / "checkpoint.npz").unlink()
    before = contents(tmp_path)
    with pytest.raises(nsss.NsssError, match=r"already holds model\.ply") as caught:
        fit(floor, output=tmp_path, **options)
    assert "--resume" not in str(caught.value) and contents(tmp_path) == before


@pytest.mark.parametrize("options", [{"overwrite": True}, {"resume": True}])
@pytest.mark.parametrize(
    "text",
    ["steps = 5  # no [source] here", "[source.crates-io]\n[source]\nx = 1", '[source]\ndata = "a"', None],
)
def test_a_users_config_is_kept_whatever_it_mentions(floor, tmp_path, text, options):
    fit(floor, output=tmp_path / "run", steps=1)
    (tmp_path / "mine").mkdir()
    shutil.copy(tmp_path / "run/config.toml", tmp_path / "mine")
    for folder in ["mine", "run"] if text else ["mine"]:
        if text:
            (tmp_path / folder / "config.toml").write_text(text)
        before = contents(tmp_path)
        with pytest.raises(nsss.NsssError, match=r"config\.toml was not written by a run"):
            fit(floor, output=tmp_path / folder, **options)
        assert contents(tmp_path) == before
