"""Open any video, and write MP4 files that every player shows in the colours that were drawn.

This is PyAV's work: imageio gives no frame's colour tags, stops at the first damaged packet, and takes no
options for the encoder.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from nsss.errors import NsssError
from nsss.files.atomic import replacing

COMMENT = "Rendered by nsss"  # so that a render can be told from the user's own video
X264 = {"preset": "superfast", "crf": "17"}  # slower presets would take longer than drawing does
MAX_SIDE = 16_384  # x264's
# Whatever its suffix, a file could be a playlist, which FFmpeg would follow to other files and hosts.
CONTAINERS = {"format_whitelist": "asf,avi,matroska,mov,mpeg,mpegts"}
# PyAV 18 fails on tags that are not UTF-8 unless told otherwise. Later ones do not, and lack the option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def open_video(path: Path) -> InputContainer:
    return av.open(str(path.absolute()), "r", options=CONTAINERS, **ANY_TAGS)


def is_rendered_video(path: Path) -> bool:
    try:
        with open_video(path) as video:
            return video.metadata.get("comment") == COMMENT
    except av.FFmpegError:
        return False


@contextmanager
def writing_video(path: Path, width: int, height: int, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds a (height, width, 3) uint8 sRGB picture. An odd side gains a pixel."""
    if max(width, height) > MAX_SIDE:
        raise NsssError(f"{path} would be {width}×{height}, but H.264 ends at {MAX_SIDE:,}. Give --max-size.")
    # FFmpeg gets a name rather than a file, because it reopens it to move the index to the front.
    with (
        replacing(path) as file,
        av.open(str(file.name), "w", "mp4", container_options={"movflags": "+faststart"}) as video,
    ):
        video.metadata["comment"] = COMMENT
        stream = video.add_stream("libx264", Fraction(fps).limit_denominator(1001), options=X264)
        codec, reformatter = stream.codec_context, VideoReformatter()
        codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.IEC61966_2_1
        codec.thread_type = "FRAME"

        def add(picture: np.ndarray) -> None:
            even = np.pad(picture, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(even, "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            video.mux(stream.encode(frame))

        yield add
        video.mux(stream.encode())
