"""Choose a video's frames: the sharpest of each segment, where segments hold equal amounts of motion."""

import numpy as np
from PIL import Image
from scipy import fft

GREY_SIZE = 768, 576  # every frame is judged at this size, whatever its shape
TILE, TILES = 64, (3, 4)  # motion is judged on this many tiles, down and across
WINDOW = np.outer(np.hanning(TILE), np.hanning(TILE)).astype(np.float32)
MIN_CONTRAST = 2.0  # of 255: a flatter tile shows only noise
MIN_SHIFT = 3  # in a tile's pixels. Less is a trembling hand
SPACING = 0.05  # between two chosen frames, as a share of the picture
USUAL_COUNTS = 60, 300


class Odometer:
    """Adds up how far the picture has moved.

    It follows tiles and not the whole, because circling an object moves its front and its back opposite ways.
    """

    def __init__(self) -> None:
        self._anchor: np.ndarray | None = None
        self._travelled = 0.0

    def read(self, grey: np.ndarray) -> float:
        """The distance so far, in picture widths, given the next frame."""
        rows, columns = TILES
        small = np.asarray(Image.fromarray(grey).reduce(GREY_SIZE[0] // (columns * TILE)), np.float32)
        tiles = small.reshape(rows, TILE, columns, TILE).swapaxes(1, 2).reshape(-1, TILE, TILE)
        textured = tiles.std(axis=(1, 2)) > MIN_CONTRAST
        if not textured.any():
            return self._travelled
        spectra = fft.rfft2((tiles - tiles.mean(axis=(1, 2), keepdims=True)) * WINDOW)
        if self._anchor is None:
            self._anchor = spectra
        shift = float(np.median(_shifts(spectra[textured], self._anchor[textured])))
        if shift >= MIN_SHIFT:
            self._anchor = spectra
            self._travelled += shift / (columns * TILE)
        return self._travelled


def sharpness(grey: np.ndarray) -> float:
    """The contrast between pixels two apart, in the direction that has least: shake blurs along a line."""
    levels = grey[::2].astype(np.float32), grey[:, ::2].T.astype(np.float32)
    bends = (lines[:, 4:] + lines[:, :-4] - 2 * lines[:, 2:-2] for lines in levels)
    return min(float(np.square(bend).mean()) for bend in bends)


def frame_count(travelled: float) -> int:
    return int(np.clip(travelled / SPACING, *USUAL_COUNTS))


def choose(travelled: np.ndarray, sharp: np.ndarray, count: int) -> list[int]:
    """Up to `count` frames. A pause gives one, however long it lasts."""
    places = np.unique(travelled)
    # One jump may be longer than a segment. The others then share the frames that it leaves over.
    jumps = np.diff(places)
    for _ in range(8):
        jumps = jumps.clip(max=jumps.sum() / max(count - 1, 1))
    distance = np.concatenate([[0], jumps.cumsum()])
    along = (
        distance / (distance[-1] or 1) * (count - 1) + 0.5
        if count < len(places)
        else np.arange(len(places)) + 0.5
    )
    segment, within = np.divmod(along[np.searchsorted(places, travelled)], 1)
    merit = sharp * (1 - (within - 0.5) ** 2)  # the middle is preferred, or two choices might be neighbours
    best_first = np.argsort(-merit, kind="stable")
    return sorted(best_first[np.unique(segment[best_first], return_index=True)[1]].tolist())


def _shifts(spectra: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Phase correlation, whitened only by half, as the finest detail is mostly the encoder's."""
    cross = spectra * earlier.conj()
    peaks = fft.irfft2(cross / np.sqrt(abs(cross) + 1e-6)).reshape(len(cross), -1).argmax(axis=1)
    down, across = ((offset + TILE // 2) % TILE - TILE // 2 for offset in np.divmod(peaks, TILE))
    return np.hypot(down, across)
