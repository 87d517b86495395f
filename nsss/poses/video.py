"""Save a video's best frames as photos. It is read twice: to choose them, and to save them."""

import logging
import posixpath
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from PIL import Image

from nsss.capture.pictures import Turn
from nsss.capture.wording import printable, refusal
from nsss.files.video import open_video
from nsss.poses import hdr, motion
from nsss.poses.photos import new_names
from nsss.poses.source import Source
from nsss.poses.still import JPEG_QUALITY, MIN_PHOTOS, MIN_SIDE, OnProgress, Still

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


def save_frames(source: Source, capture: Path, count: int | None, on_progress: OnProgress) -> list[Still]:
    """Several videos share the count by how far each moves, and get a folder and a lens each."""
    scans = [_scan(_Video(path), on_progress) for path in source.videos]
    whole_way = sum(travelled[-1] for travelled, _ in scans)
    count = count or motion.frame_count(whole_way)
    shares = [max(round(count * travelled[-1] / (whole_way or 1)), 1) for travelled, _ in scans]
    choices = [motion.choose(*scan, share) for scan, share in zip(scans, shares, strict=True)]
    total = sum(map(len, choices))
    if total < MIN_PHOTOS:
        raise refusal(source.root, "the picture hardly moves. Walk around the scene while you film it.")

    folders = [
        posixpath.splitext(name)[0] + "/" for name in new_names(list(map(source.name_of, source.videos)))
    ]
    stills: list[Still] = []
    for path, folder, chosen in zip(
        source.videos, folders if len(folders) > 1 else [""], choices, strict=True
    ):
        (capture / "images" / folder).mkdir(parents=True, exist_ok=True)
        video, wanted = _Video(path), set(chosen)
        with closing(video.frames()) as frames:
            for number, frame in zip(range(chosen[-1] + 1), frames, strict=False):
                if number in wanted:
                    on_progress("Saving frames", len(stills), total)
                    picture, name = _upright(frame, video.pixel_aspect), f"{folder}{number:06}.jpg"
                    picture.save(capture / "images" / name, quality=JPEG_QUALITY)
                    stills.append(Still(name, *picture.size, camera=folder))
    return stills


@dataclass
class _Video:
    path: Path
    # These are known once frames are being read.
    length: int = 0  # in frames, roughly
    pixel_aspect: float = 1.0
    damage: str | None = None

    def frames(self) -> Generator[av.VideoFrame, None, None]:
        """Every frame that can be decoded. Time stamps play no part, so the rate may vary."""
        try:
            with open_video(self.path) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    self.damage = "it holds no video of a known kind"
                    return
                codec = stream.codec_context
                self._check_size(codec.width, codec.height, least=0)
                codec.thread_type, codec.options = "AUTO", {"max_pixels": str(MAX_SIDE**2)}
                seconds = (container.duration or 0) / av.time_base
                self.length = stream.frames or round(seconds * (stream.average_rate or 0))
                self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
                for packet in container.demux(stream):
                    if packet.is_corrupt:
                        self.damage = "a part is missing"
                    try:
                        for frame in packet.decode():
                            self._check_size(round(frame.width * self.pixel_aspect), frame.height)
                            yield frame
                    except av.InvalidDataError as error:
                        self.damage = error.strerror
        except av.FFmpegError as error:
            self.damage = error.strerror

    def _check_size(self, width: int, height: int, least: int = MIN_SIDE) -> None:
        if min(width, height) < least or max(width, height) > MAX_SIDE:
            raise refusal(
                self.path,
                f"is {width}×{height}, and nsss takes {MIN_SIDE} to {MAX_SIDE:,} pixels a side. Resize it.",
            )


def _scan(video: _Video, on_progress: OnProgress) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, how far the picture has moved by then, and how sharp it is."""
    odometer, shrinker = motion.Odometer(), VideoReformatter()
    travelled: list[float] = []
    sharp = []
    with closing(video.frames()) as frames:
        for frame in frames:
            on_progress(printable(f"Reading {video.path.name}"), len(travelled), video.length)
            grey = shrinker.reformat(frame, *motion.GREY_SIZE, "gray", interpolation="AREA").to_ndarray()
            travelled.append(odometer.read(grey))
            sharp.append(0.0 if frame.is_corrupt else motion.sharpness(grey))
    if not travelled:
        raise refusal(
            video.path,
            f"cannot be read as a video ({video.damage or 'it has no frames'}). "
            "It may be damaged, or only partly copied: copy it from the camera again.",
        )
    if video.damage:
        message = f"{video.path} is damaged ({video.damage}); using the {len(travelled):,} frames that remain"
        logging.getLogger(__name__).warning("%s", printable(message))
    return np.array(travelled), np.array(sharp)


def _upright(frame: av.VideoFrame, pixel_aspect: float) -> Image.Image:
    """The frame as a player shows it."""
    is_hdr = frame.color_trc in (hdr.HLG, hdr.PQ)
    pixels = (
        VideoReformatter()
        .reformat(
            frame,
            format="rgb48le" if is_hdr else "rgb24",
            interpolation=CAREFULLY,
            src_color_range=frame.color_range,
            dst_color_range=ColorRange.JPEG,
        )
        .to_ndarray()
    )
    picture = Image.fromarray(hdr.tone_mapped(pixels, frame.color_trc) if is_hdr else pixels)
    if frame.interlaced_frame:  # its odd rows are from another moment
        picture = Image.fromarray(np.asarray(picture)[::2])
    picture = picture.resize((round(frame.width * pixel_aspect), frame.height), Image.Resampling.LANCZOS)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        entries = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]].astype(float)
        signs = np.rint(entries / (abs(entries).max() or 1)).astype(int)
        if (turn := TURNS.get(tuple(signs.tolist()))) is not None:
            picture = picture.transpose(turn)
    return picture
