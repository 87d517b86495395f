"""A run continues on the capture that it was trained on, and on no other."""

import hashlib
import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import nsss
from nsss.capture import View
from nsss.runs.checkpoint import read_checkpoint
from nsss.runs.corrections_file import read_corrections, refined
from nsss.runs.fingerprints import _camera_numbers, fingerprints_of, has_cameras_of
from tests.capture import scenes
from tests.runs.test_checkpoint import VERSION_1, VERSION_2
from tests.train.runs import contents, fit, stop, write_floor


def shifted(capture):
    cameras = [view.camera for view in capture.views]
    cameras = [replace(c, translation=c.translation - c.rotation @ (2, 0, 0)) for c in cameras]
    return replace(capture, views=[replace(v, camera=c) for v, c in zip(capture.views, cameras, strict=True)])


def repainted(capture):
    pixels = np.array(Image.open(path := capture.root / "images/c.png"))
    pixels[-1, -1] ^= 1
    scenes.save(path, pixels)
    return capture


def masked(capture):
    scenes.save(capture.root / "masks/c.png", np.tri(36, 48, 20, np.uint8) * 255)
    return nsss.read_capture(capture.root)


def distorted(capture):
    lenses = [replace(view.lens, model="OPENCV", distortion=(0.1, 0, 0, 0)) for view in capture.views]
    return replace(capture, views=[replace(v, lens=n) for v, n in zip(capture.views, lenses, strict=True)])


@pytest.mark.parametrize(
    ("change", "words"),
    [(shifted, "photos or poses"), (repainted, "photos"), (masked, "masks"), (distorted, "lenses")],
)
def test_a_changed_capture_is_refused(tmp_path, change, words):
    capture = nsss.read_capture(write_floor(tmp_path / "data"))
    stop(capture, tmp_path / "run", 3)
    before = contents(tmp_path / "run")
    with pytest.raises(nsss.NsssError, match=f"other {words} than"):
        fit(change(capture), output=tmp_path / "run", resume=True)
    assert contents(tmp_path / "run") == before


@pytest.mark.parametrize("old", [VERSION_1, VERSION_2])
def test_an_old_checkpoint_notices_a_shift(floor, tmp_path, old):
    shutil.copy(old, tmp_path / "checkpoint.npz")
    with pytest.raises(nsss.NsssError, match="other photos or poses"):
        nsss.fit(shifted(floor), output=tmp_path, resume=True)


def test_an_old_checkpoint_goes_by_the_photos_dates(tmp_path):
    capture = nsss.read_capture(write_floor(tmp_path / "data"))
    (tmp_path / "run").mkdir()
    now = time.time()
    os.utime(shutil.copy(VERSION_1, tmp_path / "run/checkpoint.npz"), (now + 5, now + 5))
    os.utime(capture.root / "images/c.png", (now + 9, now + 9))
    with pytest.raises(nsss.NsssError, match=r"c\.png has changed since"):
        nsss.fit(capture, output=tmp_path / "run", resume=True)
    os.utime(capture.source / "images.txt", (now + 9, now + 9))  # as after a copy
    nsss.fit(capture, output=tmp_path / "run", resume=True)


def test_views_made_of_arrays_are_compared_too(floor, tmp_path):
    def own(level):
        pixels = np.full((36, 48, 3), level, np.uint8)
        return floor.with_views([View.of(view.name, view.camera, pixels) for view in floor.views])

    stop(own(90), tmp_path, 3, exposure=True)
    with pytest.raises(nsss.NsssError, match="other photos than"):
        nsss.fit(own(91), output=tmp_path, resume=True)
    nsss.fit(own(90), output=tmp_path, resume=True)
    assert (tmp_path / "metrics.json").exists()


def test_no_result_names_a_place_outside_the_capture(tmp_path):
    scenes.write_photos(tmp_path / "home/ada")
    (tmp_path / "data/images").mkdir(parents=True)
    names = [f"../../home/ada/{name}" for name in scenes.NAMES]
    scenes.write_text_model(tmp_path / "data/sparse/0", names)
    fit(nsss.read_capture(tmp_path / "data"), output=tmp_path / "run", steps=2, exposure=True)
    for name in ("metrics.json", "corrections.json", "report.html"):
        assert "/ada/" not in (tmp_path / "run" / name).read_text(encoding="utf-8")


def test_a_jpegs_tags_do_not_count_but_its_pixels_do(floor, tmp_path):
    def saved(level, **options):
        scenes.save(tmp_path / "a.jpg", np.full((36, 48, 3), level, np.uint8), **options)
        views = [replace(view, file=replace(view.file, path=tmp_path / "a.jpg")) for view in floor.views]
        return fingerprints_of(replace(floor, views=views))

    assert saved(90) == saved(90, comment="five stars") != saved(91)


def test_names_that_led_out_of_the_capture_still_match(floor, tmp_path):
    outside = replace(floor, photo_folder=floor.root / "sparse")
    names = [f"../images/{view.name}" for view in floor.train]
    named = (ascii(n).encode() + each for n, each in zip(names, _camera_numbers(floor.train), strict=True))
    old = replace(read_checkpoint(VERSION_1), cameras=hashlib.sha256(b"".join(named)).hexdigest())
    assert has_cameras_of(outside, old) and not has_cameras_of(floor, old)

    fit(floor, output=tmp_path, steps=4, exposure=True)
    found = read_corrections(tmp_path / "corrections.json")
    former = dict(zip(names, found.values(), strict=True))
    assert [v.gain for v in refined(floor, former).train] == [tuple(c.gain) for c in found.values()]
