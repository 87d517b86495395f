import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from nsss.capture import View, read_capture
from nsss.capture.wording import Kind
from nsss.errors import NsssError
from tests.capture import scenes

NAMES = [f"{index}.png" for index in range(10)]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    root = tmp_path_factory.mktemp("capture")
    scenes.write_colmap(root, NAMES)
    return read_capture(root)


@pytest.mark.parametrize(
    ("holdout", "held_out"), [(8, [0, 8]), (3, [0, 3, 6, 9]), (99, [0]), (0, []), (1, [])]
)
def test_every_nth_photo_by_name_is_held_out(capture, holdout, held_out):
    split = capture.split(holdout)
    assert [view.name for view in split.test] == [NAMES[index] for index in held_out]
    assert split.train == [view for view in split.views if view not in split.test]
    assert split.holdout == holdout


def test_a_single_photo_is_trained_on(tmp_path):
    scenes.write_colmap(tmp_path, NAMES[:1])
    capture = read_capture(tmp_path)
    assert (capture.train, capture.test) == (capture.views, [])


def test_shrinking_starts_again_from_the_files(capture):
    for max_size, shape in [(10, (8, 10)), (30, (23, 30)), (1000, (36, 48)), (None, (36, 48))]:
        capture = capture.shrunk(max_size)
        view = capture.test[1]
        assert view.photo().mask.shape == (view.camera.height, view.camera.width) == shape
        assert (view.name, capture.max_size) == ("8.png", max_size)
    assert scenes.misfit(view) == 0


@pytest.mark.parametrize("option", ["holdout", "max_size"])
def test_negative_options_are_refused(capture, option):
    with pytest.raises(NsssError, match=f"{option} is -1"):
        read_capture(capture.root, **{option: -1})


def test_renders_of_photos_with_one_stem_do_not_collide(tmp_path):
    scenes.write_colmap(tmp_path, ["a.bmp", "a.png", "a.tif", "a.tif.png", "left/b.1.jpg"])
    names = [view.output_name for view in read_capture(tmp_path).views]
    assert names == ["a.png", "a.png.png", "a.tif_2.png", "a.tif.png", "left/b.1.png"]


def test_views_of_ones_own_choice_survive_what_fit_does(capture):
    views = capture.views
    for start in (capture, capture.split(0)):
        for test in (views[1:3], []):
            chosen = start.with_views(views[5:], test)
            chosen = chosen.split(chosen.holdout).shrunk(24)
            assert [view.name for view in chosen.train] == NAMES[5:]
            assert [view.name for view in chosen.test] == [view.name for view in test]
    with pytest.raises(NsssError, match=r"twice: 5\.png"):
        capture.with_views(views[5:], views[:6])


@pytest.mark.parametrize("max_size", [None, 20])
@pytest.mark.parametrize("scale", [1, 255.0])
def test_a_view_of_an_array_equals_one_of_a_file(tmp_path, max_size, scale):
    scenes.write_text_model(tmp_path / "sparse", ["a.png"])
    rgba = np.dstack([scenes.painted(scenes.posed(0)), np.resize(np.uint8([0, 64, 255]), (36, 48))])
    mask = np.tri(36, 48, 20, dtype=bool)
    scenes.save(tmp_path / "images/a.png", rgba)
    scenes.save(tmp_path / "masks/a.png", mask)
    own = View.of("a", scenes.posed(0), rgba if scale == 1 else rgba / scale, mask).shrunk(max_size)
    read = read_capture(tmp_path, max_size=max_size).views[0]
    np.testing.assert_array_equal(own.photo().texels, read.photo().texels)
    assert (own.camera.fx, own.output_name) == (read.camera.fx, "a.png")


@pytest.mark.parametrize(
    ("pixels", "words"), [(np.zeros((48, 36, 3)), r"\(36, 48\)"), (np.full((36, 48, 3), 200.0), "0 to 1")]
)
def test_an_array_that_does_not_fit_is_refused(pixels, words):
    with pytest.raises(NsssError, match=words):
        View.of("a", scenes.LENS, pixels)


def test_the_manual_explains_every_warning():
    manual = (Path(__file__).parents[2] / "docs/captures.md").read_text(encoding="utf-8")
    section = manual.partition("## Warnings")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"(?m)^\| `([a-z-]+)` \|", section)) == sorted(get_args(Kind))
