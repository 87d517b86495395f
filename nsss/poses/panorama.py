"""Tell panoramas from ordinary photos. Structure from motion would place them, with a lens that is wrong.

Editors often drop the tags, and phones take ordinary 2:1 photos, so the pixels are judged too.
"""

import re
import warnings
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from nsss.capture.wording import refusal
from nsss.errors import NsssError
from nsss.poses.heif import open_photo

UNSTITCHED_SUFFIXES = {".360", ".insp", ".insv", ".osv"}  # of GoPro's, Insta360's and DJI's 360° cameras
XMP_TAG = re.compile(rb"""GPano:ProjectionType\s*(=\s*["']|>)\s*(equirectangular|cylindrical)""", re.I)
APPLE_PANORAMA = 6  # as EXIF's CustomRendered
SIZE = 1024, 128  # every picture is judged at this size: with thin columns, neighbours are alike
APART = 32  # columns: far enough to show other detail
BLACK = 20
SAMPLED = 0.5, 0.25, 0.75  # places in a video, or among the photos


def panorama_refusal(path: Path) -> NsssError:
    return refusal(
        path,
        "is a panorama (360°, dual fisheye or swept), and nsss finds poses for ordinary lenses only. Cut "
        "panoramas into perspective views first, with the camera's app or FFmpeg's v360 filter.",
    )


def refuse_panoramas(photos: list[Path], videos: list[Path]) -> None:
    """Only a sample is judged, so this is quick. An odd panorama among photos is skipped later."""
    sample = [photos[int(share * len(photos))] for share in SAMPLED] if photos else []
    if len(found := list(filter(_is_panoramic_photo, sample))) > len(sample) / 2:
        raise panorama_refusal(found[0])
    if video := next(filter(_is_panoramic_video, videos), None):
        raise panorama_refusal(video)


def is_panorama(image: Image.Image) -> bool:
    rendered = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.CustomRendered)
    if rendered == APPLE_PANORAMA or XMP_TAG.search(image.info.get("xmp") or b""):
        return True
    if not could_be_360(*image.size):
        return False
    aspect = image.width / image.height
    image.draft(None, SIZE)
    return _looks_360(np.asarray(image.convert("L").resize(SIZE, Image.Resampling.BOX)), aspect)


def _is_panoramic_photo(path: Path) -> bool:
    # A photo that cannot be read is reported when it is copied.
    with suppress(NsssError), warnings.catch_warnings(action="ignore"), open_photo(path) as image:
        return is_panorama(image)
    return False


def _is_panoramic_video(path: Path) -> bool:
    from nsss.poses.footage import Video, is_tagged_spherical

    video, votes = Video(path), 0
    for share in SAMPLED:
        with closing(video.frames(share)) as frames:
            if (frame := next(frames, None)) is None:
                continue
            if is_tagged_spherical(frame):
                return True
            if not could_be_360(frame.width, frame.height):
                return False
            votes += _looks_360(video.grey(frame, SIZE), frame.width / frame.height)
    return votes > len(SAMPLED) / 2


def could_be_360(width: int, height: int) -> bool:
    """2:1 is usual. It may be stretched to 16:9, cropped to a band, or stacked into a square for two eyes."""
    return width > 1.75 * height or width == height


def _looks_360(grey: np.ndarray, aspect: float) -> bool:
    return _wraps_around(grey) or (aspect > 1.75 and _shows_two_discs(grey))


def _wraps_around(grey: np.ndarray) -> bool:
    """Whether the detail on the right edge goes on at the left. A horizon or a backdrop is no such detail."""
    lit = grey[:, [0, -1]].min(axis=1) > BLACK  # black margins match each other too
    detail = np.diff(grey.astype(np.float32), axis=0)[lit[1:] & lit[:-1]]
    if len(detail) < len(grey) / 3:
        return False
    left, right = detail[:, 0], detail[:, -1]
    across_seam = abs(left - right).mean()
    within = min(abs(left - detail[:, APART]).mean(), abs(right - detail[:, -1 - APART]).mean())
    shared = abs(left + right).mean()
    return bool(shared > 1 and within > 0.5 and across_seam < 0.6 * min(within, shared))


def _shows_two_discs(grey: np.ndarray) -> bool:
    """Two fisheye pictures side by side are lit to their rims, and black beyond."""
    x, y = np.meshgrid(abs(np.linspace(-2, 2, SIZE[0])) - 1, np.linspace(-1, 1, SIZE[1]))
    radius, lit = np.hypot(x, y), grey > BLACK
    return bool(lit[radius > 1.15].mean() < 0.1 and lit[(radius > 0.7) & (radius < 0.85)].mean() > 0.8)
