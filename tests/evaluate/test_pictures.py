import errno

import numpy as np
import pytest
from PIL import Image

from nsss.evaluate import pictures
from tests.train.runs import contents


def greys(*levels):
    for level in levels:
        if not isinstance(level, int):
            raise level
        yield np.full((8, 8, 3), level, np.uint8)


def as_frames(folder, *levels):
    pictures.save_frames(greys(*levels), folder)


def as_stills(folder, *levels):
    pictures.save_pictures(greys(*levels), [folder / f"{index}.png" for index in range(len(levels))])


@pytest.mark.parametrize("save", [as_frames, as_stills])
def test_a_render_that_is_stopped_changes_nothing(tmp_path, save):
    save(tmp_path, 1, 2, 3, 4)
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path, 5, 6, KeyboardInterrupt)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("save", [as_frames, as_stills])
def test_a_full_disk_changes_nothing_and_the_error_names_the_picture(tmp_path, monkeypatch, save):
    save(tmp_path, 1, 2, 3, 4)
    before, write = contents(tmp_path), Image.Image.save

    def until_full(image, *args, **options):
        if image.getpixel((0, 0))[0] == 6:
            raise OSError(errno.ENOSPC, "No space left")
        write(image, *args, **options)

    monkeypatch.setattr(Image.Image, "save", until_full)
    with pytest.raises(OSError, match=r"[/\\]0*1\.png"):
        save(tmp_path, 5, 6)
    assert contents(tmp_path) == before


def test_what_a_killed_render_left_is_cleared(tmp_path):
    (tmp_path / pictures.DRAFT.format("00007.png")).touch()
    as_frames(tmp_path, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["00000.png"]
