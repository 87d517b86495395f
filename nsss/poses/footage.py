"""Decode a video's frames, and show them as a player would."""

from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from PIL import Image

from nsss.capture.pictures import Turn
from nsss.capture.pixels import colour
from nsss.capture.wording import refusal, refuse_pointer
from nsss.errors import NsssError
from nsss.files.video import open_video
from nsss.poses.still import MIN_SIDE

MAX_SIDE = 8_192
CAREFULLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# What shows a frame as players do, by the signs of a, b, c and d in its display matrix.
TURNS = {
    (0, 1, -1, 0): Turn.ROTATE_270,
    (-1, 0, 0, -1): Turn.ROTATE_180,
    (0, -1, 1, 0): Turn.ROTATE_90,
    (-1, 0, 0, 1): Turn.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Turn.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Turn.TRANSPOSE,
    (0, -1, -1, 0): Turn.TRANSVERSE,
}
# Colour matrices, by their numbers in H.273. FFmpeg converts only the usual ones.
BT709, BT601, BT2020 = 1, 6, 9
USUAL_MATRICES = {BT709, 4, 5, BT601, 7, BT2020}
RARE_MATRICES = {
    **dict.fromkeys([8, 16, 17], "YCgCo"),
    **dict.fromkeys([10, 13], "constant-luminance"),
    11: "SMPTE 2085",
    12: "chromaticity-derived",
    14: "ICtCp",
    15: "IPT-C2",
}
RECTILINEAR = 4  # of FFmpeg's projections, the one that is no panorama: an iPhone's spatial video has it


@dataclass
class Video:
    path: Path
    # These are known once frames are being read.
    length: int = 0  # in frames, roughly
    pixel_aspect: float = 1.0
    damage: str | None = None
    _shrinker: VideoReformatter = field(default_factory=VideoReformatter)

    def frames(self, start: float = 0) -> Generator[av.VideoFrame, None, None]:
        """Every frame that can be decoded, from about that share of the length on."""
        try:
            with open_video(self.path) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    self.damage = "it holds no video of a known kind"
                    return
                codec = stream.codec_context
                self._check_size(codec.width, codec.height, least=0)
                codec.thread_type, codec.options = "AUTO", {"max_pixels": str(MAX_SIDE**2)}
                duration = container.duration or 0
                self.length = stream.frames or round(duration / av.time_base * (stream.average_rate or 0))
                self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
                if start:
                    container.seek((container.start_time or 0) + int(start * duration))
                for packet in container.demux(stream):
                    if packet.is_corrupt:
                        self.damage = "a part is missing"
                    try:
                        for frame in packet.decode():
                            self._check_size(round(frame.width * self.pixel_aspect), frame.height)
                            self._settle_matrix(frame)
                            yield frame
                    except av.InvalidDataError as error:
                        self.damage = error.strerror
        except av.FFmpegError as error:
            self.damage = error.strerror

    def unreadable(self) -> NsssError:
        """The error for a video that gave no frame."""
        refuse_pointer(self.path)
        return refusal(
            self.path,
            f"cannot be read as a video ({self.damage or 'it has no frames'}). "
            "It may be damaged, or only partly copied: copy it from the camera again.",
        )

    def grey(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        return self._shrinker.reformat(frame, *size, "gray", interpolation="AREA").to_ndarray()

    def upright(self, frame: av.VideoFrame) -> np.ndarray:
        """(height, width, 3) uint8 sRGB, with square pixels."""
        tags = frame.color_trc, frame.color_primaries
        is_plain = colour.passes_for_srgb(*tags)
        converted = VideoReformatter().reformat(
            frame,
            format="rgb24" if is_plain else "rgb48le",
            interpolation=CAREFULLY,
            src_color_range=frame.color_range,
            dst_color_range=ColorRange.JPEG,
        )
        pixels = converted.to_ndarray() if is_plain else colour.to_srgb(converted.to_ndarray(), *tags)
        if frame.interlaced_frame:  # its odd rows are from another moment
            pixels = pixels[::2]
        size, turn = (round(frame.width * self.pixel_aspect), frame.height), _turn_of(frame)
        if size == pixels.shape[1::-1] and turn is None:
            return pixels
        picture = Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS)
        return np.asarray(picture if turn is None else picture.transpose(turn))

    def _check_size(self, width: int, height: int, least: int = MIN_SIDE) -> None:
        if min(width, height) < least or max(width, height) > MAX_SIDE:
            raise refusal(
                self.path,
                f"is {width}×{height}, and nsss takes {MIN_SIDE} to {MAX_SIDE:,} pixels a side. Resize it.",
            )

    def _settle_matrix(self, frame: av.VideoFrame) -> None:
        """FFmpeg takes all untagged video for BT.601. Players go by its size, and so does this."""
        if frame.colorspace in USUAL_MATRICES or frame.format.is_rgb:
            return
        if name := RARE_MATRICES.get(frame.colorspace):
            raise refusal(
                self.path,
                f"stores its colour with the {name} matrix, which nsss cannot convert. "
                "Export it from a video editor as BT.709.",
            )
        if frame.color_primaries == colour.BT2020 or frame.color_trc in (colour.PQ, colour.HLG):
            frame.colorspace = BT2020
        else:
            short, long = sorted([frame.width, frame.height])
            frame.colorspace = BT709 if long >= 1280 or short > 576 else BT601


def is_tagged_spherical(frame: av.VideoFrame) -> bool:
    mapping = frame.side_data.get("SPHERICAL")
    return mapping is not None and np.frombuffer(bytes(mapping), np.int32)[0] != RECTILINEAR


def _turn_of(frame: av.VideoFrame) -> Turn | None:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    return TURNS.get(tuple(np.rint(entries / (abs(entries).max() or 1)).astype(int).tolist()))
