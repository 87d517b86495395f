from fractions import Fraction

import av
import numpy as np
import pytest

from nsss.errors import NsssError
from nsss.files.video import is_rendered_video, writing_video


def write(path, colours, width=32, height=24, fps=30.0):
    with writing_video(path, width, height, fps) as add:
        for colour in colours:
            add(np.full((height, width, 3), colour, np.uint8))
    return path


def test_colours_are_stored_as_bt709_in_the_limited_range_and_tagged_so(tmp_path):
    path = write(tmp_path / "a.mp4", [(0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 255, 0), (0, 0, 255)])
    with av.open(str(path)) as video:
        frames = list(video.decode())
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert (codec.colorspace, codec.color_range, codec.color_primaries, codec.color_trc) == (1, 1, 1, 13)
    levels = [[bytes(plane)[0] for plane in frame.planes] for frame in frames]
    expected = [(16, 128, 128), (235, 128, 128), (63, 102, 240), (173, 42, 26), (32, 240, 118)]
    np.testing.assert_allclose(levels, expected, atol=1)


@pytest.mark.parametrize(("size", "stored"), [((33, 24), (34, 24)), ((32, 25), (32, 26)), ((1, 1), (2, 2))])
def test_an_odd_side_gains_a_copy_of_its_edge(tmp_path, size, stored):
    with av.open(str(write(tmp_path / "a.mp4", [(200, 120, 40)], *size))) as video:
        (frame,) = video.decode()
    assert (frame.width, frame.height) == stored
    assert np.abs(frame.to_ndarray(format="rgb24") - np.array([200, 120, 40])).max() <= 3


@pytest.mark.parametrize("rate", [Fraction(30), Fraction(30000, 1001), Fraction(1, 2), Fraction(1000)])
def test_frames_keep_their_order_and_rate(tmp_path, rate):
    with av.open(str(write(tmp_path / "a.mp4", range(0, 240, 20), fps=float(rate)))) as video:
        frames = list(video.decode())
        assert video.streams.video[0].average_rate == rate
    assert [frame.time for frame in frames] == pytest.approx([index / rate for index in range(12)])
    greys = [frame.to_ndarray(format="rgb24").mean() for frame in frames]
    np.testing.assert_allclose(greys, range(0, 240, 20), atol=3)


def test_the_index_comes_first_so_that_a_browser_can_start_at_once(tmp_path):
    content = write(tmp_path / "é 100%d: a.mp4", [0, 255]).read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_a_failure_leaves_the_earlier_video(tmp_path):
    before = write(tmp_path / "a.mp4", [0]).read_bytes()
    with pytest.raises(KeyboardInterrupt), writing_video(tmp_path / "a.mp4", 32, 24, 30) as add:
        add(np.ones((24, 32, 3), np.uint8))
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_it_knows_its_own_videos(tmp_path):
    path = write(tmp_path / "a.mp4", [0])
    assert is_rendered_video(path)
    for content in (path.read_bytes().replace(b"Rendered by nsss", b"Our holiday 2024"), b"text", b""):
        path.write_bytes(content)
        assert not is_rendered_video(path)


def test_a_size_beyond_h264_is_refused(tmp_path):
    with pytest.raises(NsssError, match="--max-size"):
        write(tmp_path / "a.mp4", [0], width=20_000)
