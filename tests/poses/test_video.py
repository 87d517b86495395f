import logging
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import uniform_filter1d

from nsss.capture.pixels import colour
from nsss.errors import NsssError
from nsss.files.video import is_rendered_video
from nsss.poses import motion
from nsss.poses.footage import Video
from nsss.poses.source import find_source
from nsss.poses.video import save_frames
from tests.poses.scenes import hdr_signal, texture, write_video

WALL = texture(1, (640, 96))


def panning(offsets):
    return [WALL[:, offset : offset + 128].copy() for offset in offsets]


def saved(path, count=None):
    """Each saved frame, by its name."""
    out = path.with_name("out")
    stills = save_frames(find_source(path), out, count, lambda *_: None)
    frames = {still.name: np.asarray(Image.open(out / "images" / still.name)).astype(int) for still in stills}
    assert [frame.shape[:2] for frame in frames.values()] == [(still.height, still.width) for still in stills]
    return frames


def test_frames_are_sharp_and_spread_by_motion_whatever_the_clock_says(tmp_path):
    offsets = [*range(0, 60, 2), *[60] * 40, *range(60, 300, 4)]
    frames = panning(offsets)
    frames = [uniform_filter1d(f, 5, axis=number % 2) if number % 3 else f for number, f in enumerate(frames)]
    times = np.random.default_rng(0).integers(10, 200, len(frames)).cumsum().tolist()
    numbers = [int(name[:-4]) for name in saved(write_video(tmp_path / "a.mp4", frames, times=times), 8)]
    assert len(numbers) == 8 and all(number % 3 == 0 for number in numbers)
    gaps = np.diff([offsets[number] for number in numbers])
    assert gaps.min() >= 20 and gaps.max() <= 65  # even ones are 42


def test_a_jump_takes_no_frames_from_the_rest():
    travelled = np.concatenate([np.arange(50), 1000 + np.arange(50)]) / 100
    chosen = motion.choose(travelled, np.ones(100), 20)
    assert len(chosen) == 20 and 9 <= sum(number < 50 for number in chosen) <= 11


@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(90, False), (-90, False), (180, False), (0, True), (90, True)]
)
def test_frames_are_turned_as_a_player_shows_them(tmp_path, degrees, mirrored):
    frames = panning([0, 8, 16])
    path = write_video(
        tmp_path / "a.mov",
        frames,
        prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    shown = np.rot90(frames[0], degrees // 90)
    assert abs(saved(path)["000000.jpg"] - (shown[:, ::-1] if mirrored else shown)).mean() < 12


def test_pixels_are_made_square(tmp_path):
    def anamorphic(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    path = write_video(tmp_path / "a.mp4", panning([0, 8, 16]), prepare=anamorphic)
    assert saved(path)["000000.jpg"].shape == (96, 192, 3)


def with_patch(red_green_blue, luma_weights, *, bits=8, full_range=False):
    """Frames whose top holds one colour, encoded by the standards' own formulas."""
    red, _, blue = red_green_blue
    luma = np.dot(luma_weights, red_green_blue)
    chroma = np.array([blue - luma, red - luma]) / (2 - 2 * np.array(luma_weights)[[2, 0]])
    levels = [255 * luma, *(128 + 255 * chroma)] if full_range else [16 + 219 * luma, *(128 + 224 * chroma)]
    for frame in panning([0, 8, 16]):
        planes = np.full((3, 96, 128), 128.0)
        planes[0], planes[:, :32] = frame[..., 0], np.reshape(levels, (3, 1, 1))
        packed = np.concatenate([planes[0].ravel(), planes[1:, ::2, ::2].ravel()]) * 2 ** (bits - 8)
        made = av.VideoFrame(128, 96, "yuv420p" if bits == 8 else "yuv420p10le")
        parts = np.split(np.rint(packed).astype(np.uint8 if bits == 8 else np.uint16), [96 * 128, 96 * 160])
        for plane, part in zip(made.planes, parts, strict=True):
            plane.update(part)
        yield made


def tagged(**tags):
    return lambda stream: [setattr(stream.codec_context, name, value) for name, value in tags.items()]


@pytest.mark.parametrize("full_range", [False, True])
def test_ordinary_colour_follows_the_videos_matrix_and_range(tmp_path, full_range):
    frames = list(with_patch([0.8, 0.3, 0.1], [0.2126, 0.7152, 0.0722], bits=8, full_range=full_range))
    for frame in frames:
        frame.colorspace, frame.color_range = 1, 1 + full_range
    path = write_video(tmp_path / "a.mp4", frames, prepare=tagged(colorspace=1, color_range=1 + full_range))
    assert saved(path)["000000.jpg"][8, 64] == pytest.approx([204, 76.5, 25.5], abs=3)


@pytest.mark.parametrize("transfer", [colour.HLG, colour.PQ])
def test_hdr_hevc_gives_ordinary_colour(tmp_path, transfer):
    srgb = np.array([170, 110, 60])
    signal = hdr_signal(srgb, transfer)
    frames = list(with_patch(signal, [0.2627, 0.6780, 0.0593], bits=10, full_range=False))
    for frame in frames:
        frame.colorspace, frame.color_range = 9, 1
    prepare = tagged(colorspace=9, color_primaries=9, color_trc=transfer, color_range=1)
    path = write_video(tmp_path / "a.mov", frames, codec="libx265", pixels="yuv420p10le", prepare=prepare)
    assert saved(path)["000000.jpg"][8, 64] == pytest.approx(srgb, abs=4)


def test_each_video_of_a_folder_gets_a_folder_and_its_share(tmp_path):
    (tmp_path / "in").mkdir()
    write_video(tmp_path / "in/long.mp4", panning(range(0, 120, 4)))
    write_video(tmp_path / "in/short.mkv", panning(range(0, 60, 4)))
    assert [name.split("/")[0] for name in saved(tmp_path / "in", 9)] == ["long"] * 6 + ["short"] * 3


def test_a_video_that_was_cut_short_gives_what_remains(tmp_path, caplog):
    def quick_start(stream):
        stream.container.container_options["movflags"] = "faststart"

    path = write_video(tmp_path / "a.mp4", panning(range(0, 160, 8)), prepare=quick_start)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with caplog.at_level(logging.WARNING):
        assert 5 <= len(saved(path)) < 20
    assert "a.mp4 is damaged" in caplog.text


def test_a_still_video_and_a_playlist_are_refused(tmp_path):
    with pytest.raises(NsssError, match="hardly moves"):
        saved(write_video(tmp_path / "still.mp4", panning([0] * 5)))
    write_video(tmp_path / "other.mp4", panning([0, 8, 16]))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(NsssError, match="cannot be read as a video"):
        saved(tmp_path / "list.mp4")


def test_tags_in_an_old_encoding_do_no_harm(tmp_path):
    def titled(stream):
        stream.container.metadata["title"] = stream.metadata["handler_name"] = "Cafe du coin"

    path = write_video(tmp_path / "a.mp4", panning([0, 8, 16]), prepare=titled)
    path.write_bytes(path.read_bytes().replace(b"Cafe", "Café".encode("latin-1")))
    assert len(saved(path)) == 3 and not is_rendered_video(path)


def flat_frame(tmp_path, size, luma_weights, **tags):
    """How the colour (204, 76.5, 25.5) comes out, when it is stored with these weights and tags."""
    frames = [f.reformat(*size) for f in with_patch([0.8, 0.3, 0.1], luma_weights)]
    video = Video(write_video(tmp_path / "a.mkv", frames[:1], prepare=tagged(**tags)))
    (frame,) = video.frames()
    return video.upright(frame)[8, 8]


BT601_WEIGHTS, BT709_WEIGHTS = [0.299, 0.587, 0.114], [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize(
    ("size", "weights", "tags"),
    [
        ((1280, 720), BT709_WEIGHTS, {}),
        ((720, 1280), BT709_WEIGHTS, {}),
        ((1280, 720), BT709_WEIGHTS, {"colorspace": 3}),  # reserved
        ((1280, 720), BT601_WEIGHTS, {"colorspace": 6}),
        ((480, 640), BT601_WEIGHTS, {}),
    ],
)
def test_without_a_matrix_the_size_decides(tmp_path, size, weights, tags):
    assert flat_frame(tmp_path, size, weights, **tags) == pytest.approx([204, 76.5, 25.5], abs=2)


@pytest.mark.parametrize(("matrix", "name"), [(8, "YCgCo"), (10, "constant-luminance"), (14, "ICtCp")])
def test_a_rare_matrix_is_named(tmp_path, matrix, name):
    with pytest.raises(NsssError, match=f"a.mp4: stores its colour with the {name} matrix"):
        saved(write_video(tmp_path / "a.mp4", panning([0, 8, 16]), prepare=tagged(colorspace=matrix)))
