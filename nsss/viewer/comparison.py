"""A photo and the model's picture of it, in one frame."""

from functools import lru_cache

import numpy as np

from nsss.capture import View
from nsss.parameters import Colour

GAIN = 4  # of the difference, which is mostly too faint to see
SURROUND = 26  # the panel's grey


@lru_cache(maxsize=4)  # the divider is dragged, and training redraws, over the same photo
def photo_in(view: View, width: int, height: int, background: Colour) -> tuple[View, np.ndarray, np.ndarray]:
    """The view shrunk to fit a window, its photo, and where that counts."""
    camera = view.camera
    share = min(width / camera.width, height / camera.height)
    view = view.shrunk(max(1, int(share * max(camera.width, camera.height))))
    photo = view.photo()
    return view, photo.over(background), photo.mask


def divided(photo: np.ndarray, render: np.ndarray, share: float) -> np.ndarray:
    """The photo over that share of the width, from the left."""
    column = round(share * photo.shape[1])
    picture = np.concatenate([photo[:, :column], render[:, column:]], axis=1)
    if 0 < column < photo.shape[1]:
        picture[:, column] = 255
    return picture


def difference(photo: np.ndarray, render: np.ndarray, mask: np.ndarray) -> np.ndarray:
    errors = np.abs(photo.astype(np.int16) - render) * mask[..., None]
    return np.minimum(errors * GAIN, 255).astype(np.uint8)


def surrounded(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    """Padded to the window's shape, since the browser stretches a frame over all of it."""
    rows, columns, _ = picture.shape
    scale = max(columns / width, rows / height)
    down, across = round(height * scale) - rows, round(width * scale) - columns
    margins = (down // 2, down - down // 2), (across // 2, across - across // 2), (0, 0)
    return np.pad(picture, margins, constant_values=SURROUND)
