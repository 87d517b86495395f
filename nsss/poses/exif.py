"""What a photo's tags say about its lens."""

import math
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

Tag = ExifTags.Base
FILM_DIAGONAL = math.hypot(36, 24)  # in millimetres
MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # in each FocalPlaneResolutionUnit
PLAUSIBLE_FOCALS = 0.15, 30.0  # in longer sides


def lens_of(image: Image.Image) -> tuple[str, float | None]:
    """Text that tells cameras and zoom levels apart, and the focal length in pixels."""
    exif = image.getexif()
    tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    focal, on_film = _number(tags, Tag.FocalLength), _number(tags, Tag.FocalLengthIn35mmFilm)
    names = [tags.get(tag) for tag in (Tag.Make, Tag.Model, Tag.LensModel, Tag.BodySerialNumber)]
    camera = repr([*names, focal, on_film, _number(tags, Tag.DigitalZoomRatio) or 1.0])

    side = max(image.size)
    pixels = on_film / FILM_DIAGONAL * math.hypot(*image.size)
    if not pixels and (unit := MILLIMETRES.get(int(_number(tags, Tag.FocalPlaneResolutionUnit)) or 2)):
        # The sensor's resolution is for the photo as it was taken, which may have been shrunk since.
        taken = max(_number(tags, Tag.ExifImageWidth), _number(tags, Tag.ExifImageHeight)) or side
        pixels = focal * _number(tags, Tag.FocalPlaneXResolution) / unit * side / taken
    return camera, pixels if PLAUSIBLE_FOCALS[0] < pixels / side < PLAUSIBLE_FOCALS[1] else None


def _number(tags: dict[int, Any], tag: int) -> float:
    """0 for a tag that is absent or makes no sense."""
    with suppress(KeyError, TypeError, ValueError):
        if 0 < (value := float(tags[tag])) < math.inf:
            return value
    return 0.0
