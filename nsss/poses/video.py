"""Save a video's best frames as photos. It is read twice: to choose them, and to save them."""

import logging
import posixpath
from contextlib import closing
from pathlib import Path

import numpy as np

from nsss.capture.wording import printable, refusal
from nsss.files.jpeg_png import encoded
from nsss.poses import motion
from nsss.poses.footage import Video
from nsss.poses.photos import new_names
from nsss.poses.source import Source
from nsss.poses.still import JPEG_QUALITY, MIN_PHOTOS, OnProgress, Still


def save_frames(source: Source, capture: Path, count: int | None, on_progress: OnProgress) -> list[Still]:
    """Several videos share the count by how far each moves, and get a folder and a lens each."""
    scans = [_scan(Video(path), on_progress) for path in source.videos]
    distance = sum(travelled[-1] for travelled, _ in scans)
    count = count or motion.frame_count(distance)
    shares = [max(round(count * travelled[-1] / (distance or 1)), 1) for travelled, _ in scans]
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
        video, wanted = Video(path), set(chosen)
        with closing(video.frames()) as frames:
            for number, frame in zip(range(chosen[-1] + 1), frames, strict=False):
                if number in wanted:
                    on_progress("Saving frames", len(stills), total)
                    pixels, name = video.upright(frame), f"{folder}{number:06}.jpg"
                    (capture / "images" / name).write_bytes(encoded(pixels, "JPEG", quality=JPEG_QUALITY))
                    stills.append(Still(name, pixels.shape[1], pixels.shape[0], camera=folder))
    return stills


def _scan(video: Video, on_progress: OnProgress) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, how far the picture has moved by then, and how sharp it is."""
    odometer = motion.Odometer()
    travelled: list[float] = []
    sharp = []
    with closing(video.frames()) as frames:
        for frame in frames:
            on_progress(printable(f"Reading {video.path.name}"), len(travelled), video.length)
            grey = video.grey(frame, motion.GREY_SIZE)
            travelled.append(odometer.read(grey))
            sharp.append(0.0 if frame.is_corrupt else motion.sharpness(grey))
    if not travelled:
        raise video.unreadable()
    if video.damage:
        message = f"{video.path} is damaged ({video.damage}); using the {len(travelled):,} frames that remain"
        logging.getLogger(__name__).warning("%s", printable(message))
    return np.array(travelled), np.array(sharp)
