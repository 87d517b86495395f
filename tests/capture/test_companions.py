from pathlib import Path

import numpy as np
import pytest

from nsss.capture import load_photos, read_capture
from nsss.capture.companions import companions_among
from tests.capture import scenes
from tests.capture.scenes import assert_refused, save, warning

KEPT = ~np.tri(36, 48, -20, dtype=bool)


@pytest.mark.parametrize("poses", ["COLMAP", "JSON"])
@pytest.mark.parametrize(
    "name",
    [
        "images/a.jpg.mask.png",
        "images/a.jpg.png",
        "images/a_mask.png",
        "images/dynamic_mask_a.png",
        "images/.mask/a.png",
        "images/_mask/a.png",
        "images/masks/a.png",
        "mask/a.png",
        "masks/a.jpg.mask.png",
        "masks/a.mask.png",
        "masks/a.jpg.mask",
        "masks/A_Mask.png",
        "masks/images/a.png",
        "masks/dynamic_mask_a.png",
    ],
)
def test_masks_as_other_programs_name_them(tmp_path, name, poses):
    scenes.write_colmap(tmp_path, ["a.jpg", "b.jpg"])
    json = scenes.write_json(tmp_path / "x.json", ["images/a.jpg", "images/b.jpg"], **scenes.lens_keys())
    save(tmp_path / name, ~KEPT if "dynamic" in name else KEPT, format="PNG")
    capture = read_capture(json if poses == "JSON" else tmp_path)
    masked, whole = load_photos(capture.views)
    np.testing.assert_array_equal(masked.mask, KEPT)
    assert whole.mask.all()
    assert capture.photos_on_disk == 2
    assert scenes.kinds(capture) <= {"no-points"}


def test_a_mask_goes_only_to_the_photo_that_it_can_mean(tmp_path):
    scenes.write_colmap(tmp_path, ["left/a.jpg", "left/b.jpg", "right/a.jpg", "right/b_mask.jpg"])
    for name in ("masks/a.png", "masks/b.png", "images/right/gone.jpg.mask.png", "images/right/a_mask.png"):
        save(tmp_path / name, KEPT)
    capture = read_capture(tmp_path)
    masks = [view.mask_file and view.mask_file.path.name for view in capture.views]
    assert masks == [None, "b.png", "a_mask.png", None]
    assert warning(capture, "unused-masks").names == ("images/right/gone.jpg.mask.png", "masks/a.png")


def test_a_mask_keeps_the_name_that_its_photo_had(tmp_path):
    scenes.write_photos(tmp_path / "images", ["a.png"])
    scenes.write_text_model(tmp_path / "sparse", ["a.JPG"])
    save(tmp_path / "masks/a.JPG.png", KEPT)
    np.testing.assert_array_equal(read_capture(tmp_path).views[0].photo().mask, KEPT)


@pytest.mark.parametrize("name", ["a.alpha.png", "a.png.alpha.png"])
def test_instant_ngps_alpha_file_is_alpha_and_may_come_with_a_mask(tmp_path, name):
    scenes.write_colmap(tmp_path, ["a.png", "b.png"])
    save(tmp_path / "images/a.png", np.full((36, 48, 3), 200, np.uint8))
    save(tmp_path / "images" / name, np.tile(np.uint8([0, 188, 255]), (36, 16)))  # 188 is half, in sRGB
    save(tmp_path / "images/dynamic_mask_a.png", ~KEPT)
    capture = read_capture(tmp_path)
    photo = capture.views[0].photo()
    assert photo.over((1, 1, 1))[0, :3, 0].tolist() == [255, 227, 200]
    np.testing.assert_array_equal(photo.mask, KEPT)
    assert capture.photos_on_disk == 2 and scenes.kinds(capture) <= {"no-points"}
    save(tmp_path / "images" / name, KEPT[:20])
    assert_refused(tmp_path, name, "48×20")


def test_a_folder_of_moving_objects_is_not_taken_for_what_to_keep(tmp_path):
    scenes.write_colmap(tmp_path)
    save(tmp_path / "dynamic_masks/a.png", ~KEPT)
    assert read_capture(tmp_path).views[0].photo().mask[KEPT].all()


def test_two_masks_for_one_photo_are_refused(tmp_path):
    scenes.write_colmap(tmp_path)
    save(tmp_path / "images/a_mask.png", KEPT)
    save(tmp_path / "images/dynamic_mask_a.png", KEPT)
    assert_refused(tmp_path, "a_mask.png", "rival, dynamic_mask_a.png")


@pytest.mark.parametrize(
    ("photos", "others"),
    [
        ("frame_01.jpg frame_02.jpg", "depth_01.png depth_07.png"),
        ("00-color.png", "00-depth.png"),
        ("r_0.png", "r_0_depth_0001.png r_0_normal_0001.png"),
        ("a.jpg", "a.jpg.texture02.jpg a.jpg.png a.alpha.jpg mask.png _texture/a.jpg"),
        ("rgb/0.jpg", "depth/0.png confidence/0.png normal/0.png depths_2/0.png mono_depth/0.png mask/0.jpg"),
        ("mask_001.jpg mask_002.jpg cover.jpg", "mask_001.jpg.mask.png"),
        ("african_mask_1.png african_mask_2.png conference.png", ""),
        ("normal/1.jpg wide/1.jpg normal_1.jpg wide_1.jpg", ""),
        ("seg1/1.jpg seg2/1.jpg walk_seg_3/1.jpg alpha/1.jpg", "seg/1.png"),
    ],
)
def test_what_is_a_photo_and_what_is_not(photos, others):
    folder = Path("/depth")
    files = [folder / name for name in f"{photos} {others}".split()]
    assert companions_among(files, folder) == {folder / name for name in others.split()}
