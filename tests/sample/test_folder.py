import shutil
from pathlib import Path

import pytest

from nsss.errors import NsssError
from nsss.files.atomic import partial_path
from nsss.sample import write_sample
from nsss.sample.folder import MANIFEST, UNFINISHED, fill, holds_sample
from tests.sample.conftest import SIZE, VIEWS

FILES = {"images/0.png": b"zero", "images/1.png": b"one", "sparse/0/images.txt": b"poses"}


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "train")


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_refused_and_untouched(folder, message):
    before = contents(folder)
    with pytest.raises(NsssError, match=message):
        write_sample(folder, VIEWS, SIZE)
    assert contents(folder) == before


def test_running_again_writes_nothing(folder):
    (folder / "images" / ".DS_Store").write_bytes(b"from Finder")
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert not write_sample(folder, VIEWS, SIZE)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


@pytest.mark.parametrize("manifest", [MANIFEST, UNFINISHED], ids=["finished", "interrupted"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "notes.txt").write_text("mine"), "notes.txt"),
        (lambda folder: (folder / "images" / "mine.jpg").write_text("mine"), "mine.jpg"),
        (lambda folder: (folder / "masks").mkdir(), "masks"),
        (lambda folder: (folder / "images" / "003.png").write_text("retouched"), "003.png was changed"),
    ],
    ids=["added beside", "added within", "new folder", "edited"],
)
def test_a_sample_with_the_users_work_in_it_is_refused(folder, manifest, change, message):
    (folder / MANIFEST).rename(folder / manifest)
    change(folder)
    assert_refused_and_untouched(folder, message)


def test_a_removed_photo_is_not_put_back(folder):
    (folder / "images" / "003.png").unlink()
    assert_refused_and_untouched(folder, r"003\.png was removed")


def test_a_users_capture_with_the_same_names_is_refused(folder):
    (folder / MANIFEST).unlink()
    assert_refused_and_untouched(folder, "did not write")


def test_a_sample_of_another_size_is_refused(folder):
    with pytest.raises(NsssError, match="another sample"):
        write_sample(folder, VIEWS + 1, SIZE)


def test_a_file_is_refused(folder):
    with pytest.raises(NsssError, match="is a file"):
        write_sample(folder / MANIFEST)


def test_a_file_that_appears_during_tracing_is_kept(tmp_path):
    assert not holds_sample(tmp_path, "title")
    (tmp_path / "mine").write_bytes(b"mine")
    with pytest.raises(NsssError, match="mine"):
        fill(tmp_path, "title", FILES)
    assert contents(tmp_path) == {Path("mine"): b"mine"}


@pytest.mark.parametrize("done", range(len(FILES) + 2))
def test_a_run_killed_at_any_rename_is_finished_by_the_next(tmp_path, monkeypatch, done):
    folder, killed, clean = tmp_path / "train", tmp_path / "killed", tmp_path / "clean"
    renames, really_replace = [], Path.replace

    def replace(source, target):
        if len(renames) == done:
            shutil.copytree(folder, killed)  # as a kill would leave it, with no cleaning up
        renames.append(really_replace(source, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        fill(folder, "earlier", {name: data + b" of an earlier version" for name, data in FILES.items()})
    assert not holds_sample(killed, "title")
    fill(killed, "title", FILES)
    fill(clean, "title", FILES)
    assert contents(killed) == contents(clean)
    assert holds_sample(killed, "title")


def test_an_interrupted_sample_is_completed_to_the_same_bytes(folder, original):
    (folder / MANIFEST).rename(folder / UNFINISHED)
    shutil.rmtree(folder / "sparse")
    (folder / "images" / "011.png").rename(partial_path(folder / "images" / "011.png"))
    assert write_sample(folder, VIEWS, SIZE)
    assert contents(folder) == contents(original)
