import os
import shutil
import unicodedata

import pytest

from nsss.capture import cloud, layout, read_capture
from tests.capture import scenes
from tests.capture.scenes import NAMES, assert_reads, assert_refused, kinds, warning


def on_disk_and_listed(root, on_disk, listed):
    scenes.write_photos(root / "images", on_disk)
    scenes.write_text_model(root / "sparse/0", listed)


@pytest.mark.parametrize(
    "place", ["sparse", "sparse/0", "sparse/12", "Sparse/0", "sparse/text", "colmap/sparse/1", "colmap", "."]
)
def test_places_for_a_model(tmp_path, place):
    scenes.write_photos(tmp_path / "images")
    scenes.write_binary_model(tmp_path / place)
    assert assert_reads(tmp_path).source == tmp_path / place
    assert assert_reads(tmp_path / place).folder == tmp_path


@pytest.mark.parametrize(
    ("photos", "model", "given"),
    [
        ("images", "colmap_sparse/0", "colmap_sparse/0"),
        (".", "sparse/0", "sparse/0"),
        ("colmap/images", "colmap/sparse", "."),
    ],
)
def test_photos_are_found_from_other_arrangements(tmp_path, photos, model, given):
    scenes.write_photos(tmp_path / photos)
    scenes.write_text_model(tmp_path / model)
    assert_reads(tmp_path / given)


def test_photos_beside_the_model(tmp_path):
    scenes.write_photos(tmp_path)
    scenes.write_text_model(tmp_path)
    assert_reads(tmp_path)


def test_the_model_with_most_photos_wins_unless_one_is_named(tmp_path):
    scenes.write_photos(tmp_path / "images", [*NAMES, "more/d.png"])
    scenes.write_binary_model(tmp_path / "sparse/0", NAMES[:2])
    scenes.write_text_model(tmp_path / "sparse/1")
    (tmp_path / "sparse/2").mkdir()
    capture = assert_reads(tmp_path)
    assert "using sparse/1 (3 photos)" in str(warning(capture, "other-models"))
    assert warning(capture, "other-models").names == ("sparse/0 (2 photos)",)
    assert "3 of 4 photos" in str(warning(capture, "unposed-photos"))
    assert warning(capture, "unposed-photos").names == ("more/d.png",)
    chosen = assert_reads(tmp_path / "sparse/0", NAMES[:2])
    assert_reads(chosen.root, NAMES[:2])


def test_a_damaged_model_is_not_passed_over_for_a_junk_one(tmp_path):
    model = scenes.write_colmap(tmp_path, write_model=scenes.write_binary_model)
    scenes.write_binary_model(tmp_path / "sparse/1", NAMES[:2])
    (model / "images.bin").write_bytes((model / "images.bin").read_bytes()[:-1])
    assert_refused(tmp_path, "images.bin")


@pytest.mark.parametrize(("place", "chosen"), [("sparse/0", "COLMAP"), ("colmap/sparse/0", "transforms")])
def test_a_tie_between_colmap_and_json(tmp_path, place, chosen):
    scenes.write_photos(tmp_path / "images")
    scenes.write_text_model(tmp_path / place)
    scenes.write_json(
        tmp_path / "transforms.json", [f"images/{name}" for name in NAMES], **scenes.lens_keys()
    )
    capture = read_capture(tmp_path)
    assert capture.format.startswith(chosen)
    assert "other-models" in kinds(capture)


def test_relative_paths_and_links(tmp_path, monkeypatch):
    scenes.write_photos(tmp_path / "elsewhere")
    scenes.write_text_model(tmp_path / "scene/sparse")
    (tmp_path / "scene/images").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/up").symlink_to(tmp_path)
    (tmp_path / "elsewhere/loop.png").symlink_to("loop.png")
    monkeypatch.chdir(tmp_path / "scene")
    capture = assert_reads(".")
    assert capture.root == tmp_path / "scene"
    assert capture.warnings == []


def test_what_is_no_capture_is_refused_with_a_hint(tmp_path):
    assert_refused(tmp_path / "absent", "absent", "no such folder")
    assert_refused(tmp_path, "sparse/*", "colmap/sparse/*", "transforms.json")
    scenes.write_photos(tmp_path / "images")
    assert_refused(tmp_path, "`nsss poses`")
    assert_refused(tmp_path / "images/a.png", "a.png", "folder")
    scenes.write_colmap(tmp_path / "unzipped")
    assert_refused(tmp_path, f"Did you mean {tmp_path / 'unzipped'}?")


@pytest.mark.parametrize("part", ["images", "sparse", "sparse/0/cameras.txt", "database.db"])
def test_a_part_of_a_capture_opens_it(tmp_path, part):
    scenes.write_colmap(tmp_path)
    (tmp_path / "database.db").touch()
    capture = assert_reads(tmp_path / part)
    assert (capture.folder, capture.warnings) == (tmp_path, [])


def test_a_photo_folder_that_is_named_is_used(tmp_path):
    scenes.write_photos(tmp_path / "images")
    scenes.write_photos(tmp_path / "images_2", lens=scenes.LENS.resized(24, 18))
    scenes.write_text_model(tmp_path / "colmap/sparse/0")
    assert assert_reads(tmp_path / "images_2").views[0].camera.width == 24
    assert assert_reads(tmp_path / "colmap").views[0].camera.width == 48


@pytest.mark.parametrize("dense", ["dense", "dense/0"])
def test_a_colmap_workspace_without_its_first_photos_opens_as_undistorted(tmp_path, dense):
    scenes.write_text_model(tmp_path / "sparse/0", lens=scenes.CENTRED)
    scenes.write_photos(tmp_path / "masks")
    scenes.write_photos(tmp_path / dense / "images")
    scenes.write_binary_model(tmp_path / dense / "sparse")
    capture = assert_reads(tmp_path)
    assert (capture.source, capture.views[0].mask_file) == (tmp_path / dense / "sparse", None)
    scenes.write_photos(tmp_path / "images", lens=scenes.CENTRED)
    assert read_capture(tmp_path).source == tmp_path / "sparse/0"


def test_3dgss_distorted_model_goes_with_its_input_photos(tmp_path):
    scenes.write_photos(tmp_path / "input")
    scenes.write_text_model(tmp_path / "distorted/sparse/0")
    assert_reads(tmp_path)
    scenes.write_photos(tmp_path / "images", lens=scenes.CENTRED)
    assert_reads(tmp_path / "distorted/sparse/0")


def test_an_empty_model_is_refused(tmp_path):
    scenes.write_text_model(tmp_path / "sparse", [])
    assert_refused(tmp_path, "lists no photos")


@pytest.mark.parametrize(("module", "limit"), [(layout, "MAX_PHOTOS"), (cloud, "MAX_POINTS")])
def test_limits(tmp_path, monkeypatch, module, limit):
    scenes.write_colmap(tmp_path, write_model=scenes.write_binary_model)
    monkeypatch.setattr(module, limit, 2)
    assert_refused(tmp_path, "s 3 p", "nsss takes 2")


def test_deleted_photos_are_skipped_and_named(tmp_path):
    scenes.write_colmap(tmp_path)
    scenes.write_photos(tmp_path / "images_2", lens=scenes.LENS.resized(24, 18))
    (tmp_path / "images/b.png").unlink()
    capture = assert_reads(tmp_path, ["a.png", "c.png"])
    assert capture.photo_folder == tmp_path / "images"
    assert warning(capture, "missing-photos").names == ("b.png",)
    assert "1 of 3" in str(warning(capture, "missing-photos"))


def test_no_photo_left_is_refused(tmp_path):
    scenes.write_colmap(tmp_path)
    shutil.rmtree(tmp_path / "images")
    assert_refused(tmp_path, "none of its 3 photos", "a.png", f"Searched {tmp_path}")


def test_only_shrunk_folders(tmp_path):
    scenes.write_text_model(tmp_path / "sparse", lens=scenes.LENS.resized(192, 144))
    (tmp_path / "images").mkdir()
    scenes.write_photos(tmp_path / "images_4")
    scenes.write_photos(tmp_path / "images_16", lens=scenes.LENS.resized(12, 9))
    capture = assert_reads(tmp_path)
    assert capture.views[0].camera.width == 48
    assert "images_4" in str(warning(capture, "photo-folder"))


@pytest.mark.parametrize(
    ("listed", "on_disk"),
    [
        ("a.PNG", "a.png"),
        ("a.JPG", "a.png"),
        ("a.HEIC", "A.tif"),
        ("frame.001", "frame.001.png"),
        ("left\\a.png", "left/a.png"),
        ("./LEFT//a.png", "left/a.png"),
        ("é/é.png", unicodedata.normalize("NFD", "é/é.png")),
        (unicodedata.normalize("NFD", "é.png"), "é.png"),
    ],
)
def test_other_spellings_of_a_name(tmp_path, listed, on_disk):
    on_disk_and_listed(tmp_path, [on_disk, "z.png"], [listed, "z.png"])
    assert_reads(tmp_path, [on_disk, "z.png"])


@pytest.mark.parametrize(
    "prefix", ["images/", "C:\\Users\\Zoë\\scan\\images\\", "/absent/scan/", "../input/"]
)
def test_names_that_start_with_another_machines_folders(tmp_path, prefix):
    names = ["left/0.png", "right/0.png"]
    on_disk_and_listed(tmp_path, names, [prefix + name for name in names])
    capture = read_capture(tmp_path)
    assert [view.file.path for view in capture.views] == [tmp_path / "images" / name for name in names]


def test_a_missing_photo_borrows_no_other_file(tmp_path):
    listed = ["a.png", "frame.001.png", "0.png", "a.jpg", "frame.002", "left/0.png"]
    on_disk_and_listed(tmp_path, listed[:3], listed)
    capture = assert_reads(tmp_path, listed[:3])
    assert warning(capture, "missing-photos").names == ("frame.002", "left/0.png")
    assert warning(capture, "ambiguous-photos").names == ("a.jpg",)


def test_a_name_that_two_files_fit_is_skipped(tmp_path):
    on_disk_and_listed(tmp_path, ["a.png", "b.png", "b.tif"], ["a.jpg", "b.jpg"])
    capture = assert_reads(tmp_path, ["a.png"])
    assert warning(capture, "ambiguous-photos").names == ("b.jpg",)
    assert warning(capture, "renamed-photos").names == ("a.jpg is a.png",)
    (tmp_path / "images/a.png").unlink()
    assert_refused(tmp_path, "several fit: b.jpg")


def test_litter_from_macos_and_windows_is_not_seen(tmp_path):
    scenes.write_colmap(tmp_path)
    litter = [".DS_Store", "._x.json", "sparse/.DS_Store", "sparse/0/._images.bin", "masks/._a.png"]
    for name in [*litter, "images/._a.png", "images/Thumbs.db", "images/__MACOSX/a.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    assert assert_reads(tmp_path).warnings == []


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_only_ordinary_files_are_opened(tmp_path):
    on_disk_and_listed(tmp_path, NAMES[:1], NAMES)
    os.mkfifo(tmp_path / "images/b.png")
    (tmp_path / "images/c.png").mkdir()
    assert warning(read_capture(tmp_path), "missing-photos").names == ("b.png", "c.png")


def test_warnings_print_no_control_characters(tmp_path):
    on_disk_and_listed(tmp_path, NAMES[:1], ["a.png", "\x1b[2J.png"])
    assert str(warning(read_capture(tmp_path), "missing-photos")).endswith("\\x1b[2J.png")
