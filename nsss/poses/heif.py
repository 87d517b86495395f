"""Open a photo that may be HEIF. imageio would cut HDR to 8 bits, and register its reader with Pillow."""

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from nsss.capture import pictures
from nsss.capture.pixels import colour
from nsss.capture.wording import refusal

HEIC_SUFFIXES = {".heic", ".heif", ".hif"}


def is_heic(path: Path) -> bool:
    return path.suffix.lower() in HEIC_SUFFIXES


def open_photo(path: Path) -> AbstractContextManager[Image.Image]:
    if is_heic(path):
        import pillow_heif

        try:
            if pillow_heif.is_supported(path):  # some apps convert to JPEG and keep the name
                return _read_heif(path)
        except pictures.DECODER_ERRORS as error:
            raise refusal(path, f"cannot be read ({str(error).strip()}). Replace or delete it.") from None
    return pictures.opened(path)


def _read_heif(path: Path) -> Image.Image:
    """Upright and 8-bit, with its tags. It is sRGB, unless it brings an ICC profile."""
    import pillow_heif

    heif = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    pictures.check_size(path, heif.size)
    nclx = heif.info.get("nclx_profile", {})
    tags = [nclx.get(key, colour.UNSPECIFIED) for key in ("transfer_characteristics", "color_primaries")]
    image = Image.fromarray(colour.to_srgb(np.asarray(heif), *tags))
    image.info = {key: heif.info[key] for key in ("exif", "xmp", "icc_profile") if heif.info.get(key)}
    image.getexif()[ExifTags.Base.Orientation] = 1  # libheif has turned it already
    return image
