"""Open a photo that may be HEIF. imageio would cut HDR to 8 bits, and register its reader with Pillow."""

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from nsss.capture import pictures
from nsss.capture.lens import spelled
from nsss.capture.wording import refusal
from nsss.limits import MAX_PHOTO_PIXELS, MAX_PHOTO_SIDE
from nsss.poses import colour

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
    if heif.size[0] * heif.size[1] > MAX_PHOTO_PIXELS or max(heif.size) > MAX_PHOTO_SIDE:
        raise refusal(path, f"is {spelled(heif.size)}, and {pictures.TOO_LARGE}")
    nclx = heif.info.get("nclx_profile", {})
    tags = [nclx.get(key, colour.UNSPECIFIED) for key in ("transfer_characteristics", "color_primaries")]
    signal = np.atleast_3d(np.asarray(heif))
    pixels = signal if signal.dtype == np.uint8 else (signal >> 8).astype(np.uint8)
    if pixels.shape[2] < 3:  # grey, perhaps with alpha
        pixels, signal = (each[..., [0, 0, *range(each.shape[2])]] for each in (pixels, signal))
    if not colour.passes_for_srgb(*tags):
        deep = signal[..., :3] * np.uint16(257) if signal.dtype == np.uint8 else signal[..., :3]
        pixels = np.dstack([colour.to_srgb(deep, *tags), pixels[..., 3:]])
    image = Image.fromarray(pixels)
    image.info = {key: heif.info[key] for key in ("exif", "xmp", "icc_profile") if heif.info.get(key)}
    image.getexif()[ExifTags.Base.Orientation] = 1  # libheif has turned it already
    return image
