"""Picture files: their sizes, and their pixels as 8-bit colour in the order in which they are stored."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from nsss.capture.companions import white_is_ignored
from nsss.capture.lens import Size, spelled
from nsss.capture.wording import refusal
from nsss.limits import MAX_PHOTO_PIXELS, MAX_PHOTO_SIDE

FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM", "AVIF"]
# Pillow's decoders share no exception type.
DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    struct.error,
)
Turn = Image.Transpose
# What shows the stored pixels upright, for each EXIF orientation.
TURNS = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_270,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_90,
}
SIDEWAYS = {Turn.TRANSPOSE, Turn.ROTATE_270, Turn.TRANSVERSE, Turn.ROTATE_90}
UNDO = {Turn.ROTATE_90: Turn.ROTATE_270, Turn.ROTATE_270: Turn.ROTATE_90}  # the others undo themselves
TOO_LARGE = (
    f"nsss takes photos of up to {MAX_PHOTO_PIXELS:,} pixels and {MAX_PHOTO_SIDE:,} a side. Shrink it."
)

# Pillow's own guard would refuse a 200-megapixel phone's photos.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PHOTO_PIXELS)


def stored_size(path: Path) -> Size:
    with opened(path) as image:
        return (image.height, image.width) if _turn_on_load(image) in SIDEWAYS else image.size


def sideways_turn(path: Path) -> Turn | None:
    """The turn that the file's EXIF orientation asks for, if it swaps width and height."""
    with opened(path) as image:
        turn = exif_turn(image)
        return turn if turn in SIDEWAYS else None


def read_colour(path: Path, turn: Turn | None) -> Image.Image:
    """An RGB image or, where the file has transparency, an RGBa one: premultiplied."""
    with opened(path) as image:
        return as_colour(decoded(image, turn))


def read_ignored(path: Path, turn: Turn | None) -> np.ndarray:
    """(height, width), True where a mask is black or transparent or, in instant-ngp's, where it is not."""
    with opened(path) as image:
        black = 127 if image.format in ("JPEG", "MPO", "AVIF") else 0  # lossy files ring around every edge
        mask = decoded(image, turn)
        if _is_16_bit_grey(mask):
            levels = np.asarray(mask)
        else:
            levels = np.maximum.reduce([np.asarray(band) for band in as_colour(mask).split()[:3]])
    return levels > black if white_is_ignored(path) else levels <= black


@contextmanager
def opened(path: Path, formats: list[str] = FORMATS) -> Iterator[Image.Image]:
    """The file with its header read. Whatever goes wrong while it is decoded becomes one message."""
    try:
        with path.open("rb") as file, Image.open(file, formats=formats) as image:
            if image.width * image.height > MAX_PHOTO_PIXELS or max(image.size) > MAX_PHOTO_SIDE:
                raise refusal(path, f"is {spelled(image.size)}, and {TOO_LARGE}")
            if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
                raise refusal(
                    path,
                    "holds signed or 32-bit values, which have no agreed white. Save it as 8 or 16 bits.",
                )
            yield image
    except Image.DecompressionBombError:
        raise refusal(path, f"is too large: {TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise refusal(
            path,
            f"expected a picture ({', '.join(formats)}), found other data. Convert, replace or delete it.",
        ) from None
    except DECODER_ERRORS as error:
        raise refusal(path, f"cannot be read ({error}). Replace or delete it.") from None


def exif_turn(image: Image.Image) -> Turn | None:
    return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def _turn_on_load(image: Image.Image) -> Turn | None:
    """Pillow turns a TIFF upright unasked, and no other kind of file."""
    return exif_turn(image) if image.format == "TIFF" else None


def decoded(image: Image.Image, turn: Turn | None) -> Image.Image:
    unasked = _turn_on_load(image)
    image.load()
    if unasked is not None:
        image = image.transpose(UNDO.get(unasked, unasked))
    return image if turn is None else image.transpose(turn)


def _is_16_bit_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I")


def as_colour(image: Image.Image) -> Image.Image:
    if _is_16_bit_grey(image):  # which convert() would clip to white
        levels = np.asarray(image)
        grey = np.rint(levels / np.float32(257)).astype(np.uint8)
        if "transparency" in image.info:
            grey = np.dstack([grey, (levels != image.info["transparency"]) * np.uint8(255)])
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        return image.convert("RGBA").convert("RGBa")
    return image.convert("RGB")
