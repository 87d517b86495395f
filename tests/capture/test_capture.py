import re
from pathlib import Path
from typing import get_args

import pytest

from nsss.capture import read_capture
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


def test_the_manual_explains_every_warning():
    manual = (Path(__file__).parents[2] / "docs/captures.md").read_text(encoding="utf-8")
    section = manual.partition("## Warnings")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"(?m)^\| `([a-z-]+)` \|", section)) == sorted(get_args(Kind))
