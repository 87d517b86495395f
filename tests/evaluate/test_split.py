from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import nsss
from nsss.capture.view import PictureFile
from nsss.evaluate.split import provenance_of, split_of
from tests.capture.scenes import posed, write_colmap
from tests.files.models import UTM, counting_mixture

NAMES = [f"{number:02}.png" for number in range(9)]


@pytest.fixture
def capture(tmp_path):
    write_colmap(tmp_path / "data", NAMES)
    return nsss.read_capture(tmp_path / "data", holdout=4)


def trained_on(capture, steps=100, init=None):
    return replace(counting_mixture(), provenance=provenance_of(capture, steps, init))


def files(views):
    return [int(view.file.path.stem) for view in views]


def renumbered(capture):
    views = [replace(view, name=name) for view, name in zip(capture.views, np.roll(NAMES, 1), strict=True)]
    return replace(capture, views=sorted(views, key=lambda view: view.name))


def shrunk(capture):
    for view in capture.views:
        Image.open(view.file.path).resize((24, 18)).save(view.file.path)
    return capture


def posed_again(capture):
    views = [replace(view, camera=posed(index + 0.01)) for index, view in enumerate(capture.views)]
    return replace(capture, views=views)


@pytest.mark.parametrize(
    "changes", [[], [renumbered], [shrunk], [posed_again], [renumbered, shrunk], [renumbered, posed_again]]
)
def test_photos_are_known_after_changes(capture, changes):
    model = trained_on(capture)
    for change in changes:
        capture = change(capture)
    split = split_of(model, capture.split(8))
    assert sorted(files(split.test)) == [0, 4, 8] and sorted(files(split.train)) == [1, 2, 3, 5, 6, 7]
    assert not split.assumed


def test_a_split_by_names_alone_is_assumed(capture):
    split = split_of(trained_on(capture), posed_again(shrunk(capture)))
    assert files(split.test) == [0, 4, 8] and split.assumed


def test_deleting_or_adding_a_photo_moves_no_other(capture):
    fewer = replace(capture, views=capture.views[1:])
    assert files(split_of(trained_on(capture), fewer).test) == [4, 8]
    assert files(split_of(trained_on(fewer), capture).test) == [1, 5]
    assert files(split_of(trained_on(fewer.split(0)), capture).test) == [0]


def test_a_model_inherits_what_its_start_has_seen(capture):
    second = trained_on(capture.split(2), 20, init=trained_on(capture, 100))
    third = trained_on(capture.split(2), 3, init=second)
    assert files(split_of(third, capture).test) == [0, 4, 8]
    assert (third.provenance.steps, third.provenance.earlier_steps) == (3, 120)
    assert split_of(trained_on(capture, init=trained_on(capture.split(0))), capture).test == []


def test_a_foreign_model_and_all_that_starts_from_it_have_an_assumed_split(capture):
    model = counting_mixture()
    for _ in range(3):
        split = split_of(model, capture)
        assert files(split.test) == [0, 4, 8] and split.assumed
        model = trained_on(capture, init=model)


def test_thousands_of_photos_survive_cropping_and_saving_in_a_small_header(capture, tmp_path):
    first = capture.views[0]
    views = [
        replace(first, name=f"secret/{n:04}.png", camera=posed(n), file=PictureFile(tmp_path / "gone"))
        for n in range(4000)
    ]
    capture = replace(capture, views=views).split(8)
    model = replace(counting_mixture(3), origin=UTM, cameras=[view.camera for view in views])
    replace(model, provenance=provenance_of(capture, 1)).subset([0, 2]).save(tmp_path / "a.ply")
    header = (tmp_path / "a.ply").read_bytes().partition(b"end_header\n")[0]
    assert len(header) < 10 * 1024 - len("end_header\n") and b"secret" not in header
    split = split_of(nsss.load(tmp_path / "a.ply"), replace(capture, views=views[1:]))
    assert [view.name for view in split.test] == [view.name for view in capture.test[1:]]
