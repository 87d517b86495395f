"""A view at half size. Early steps only place things roughly, and can do that on a quarter of the pixels."""

from dataclasses import replace

import numpy as np
from PIL import Image

from nsss.camera import Camera
from nsss.photo import IGNORED, Photo

MIN_SIDE = 48  # smaller photos have nothing to spare


def halved_camera(camera: Camera) -> Camera:
    """An odd row or column is dropped."""
    if min(camera.width, camera.height) < MIN_SIDE:
        return camera
    width, height = camera.width // 2, camera.height // 2
    return replace(camera, width=2 * width, height=2 * height).resized(width, height)


def halved_photo(photo: Photo) -> Photo:
    """Average each 2×2 pixels, and ignore those of which any is ignored."""
    rows, columns, _ = photo.texels.shape
    if min(rows, columns) < MIN_SIDE:
        return photo
    width, height = columns // 2, rows // 2
    # As CMYK, Pillow averages all four bytes alike. As RGBA it would premultiply them a second time.
    image = Image.frombuffer("CMYK", (columns, rows), photo.texels, "raw", "CMYK", 0, 1)
    texels = np.array(image.reduce(2, (0, 0, 2 * width, 2 * height)))
    if photo.counted_pixels < rows * columns:
        kept = photo.mask[: 2 * height, : 2 * width]
        texels[~(kept[::2, ::2] & kept[::2, 1::2] & kept[1::2, ::2] & kept[1::2, 1::2])] = IGNORED
    return Photo(texels)
