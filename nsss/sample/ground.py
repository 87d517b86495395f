"""The ground's paint: a round woven rug with daisies, on floorboards."""

import numpy as np
from PIL import Image

RADIUS = 6.5  # beyond it the ground is black
RUG_RADIUS = 3.25
BOARD_WIDTH, BOARD_LENGTH = 0.62, 3.4
DAISIES = 110
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)  # turning by it spreads points evenly, as in a sunflower

OAK = np.array([0.44, 0.22, 0.09], np.float32)
GRASS = np.array([0.13, 0.3, 0.12], np.float32)
WOOL = np.array([0.8, 0.74, 0.58], np.float32)
THREAD = np.array([0.65, 0.07, 0.05], np.float32)
POLLEN = np.array([0.9, 0.55, 0.05], np.float32)


def ground_axis(texels: int) -> np.ndarray:
    """The x of each row of a square texture, which is also the y of each column."""
    return np.linspace(-RADIUS, RADIUS, texels, dtype=np.float32)


def ground_paint(texels: int) -> np.ndarray:
    """(texels, texels, 3) linear reflectance."""
    canvas = Canvas(texels)
    paint = _floorboards(canvas)
    _lay_rug(canvas, paint)
    return paint


class Canvas:
    def __init__(self, texels: int) -> None:
        self.axis = ground_axis(texels)
        self.x, self.y = self.axis[:, None], self.axis[None, :]
        self.radius = np.hypot(self.x, self.y)
        self.random = np.random.default_rng(0)

    def noise(self, along_x: float, along_y: float) -> np.ndarray:
        """Smooth noise of about unit variance, with features about that long."""
        texels = len(self.axis)
        counts = [min(texels, int(2 * RADIUS / length)) for length in (along_x, along_y)]
        knots = Image.fromarray(self.random.standard_normal(counts, np.float32))
        return np.asarray(knots.resize((texels, texels), Image.Resampling.BICUBIC))

    def cover(self, distance: np.ndarray) -> np.ndarray:
        """The share of each texel that lies inside a shape, from its signed distance."""
        return (0.5 - distance / (1.5 * (self.axis[1] - self.axis[0]))).clip(0, 1)

    def coat(self, paint: np.ndarray, colour: np.ndarray, distance: np.ndarray) -> None:
        cover = self.cover(distance)
        inside = cover > 0
        paint[inside] += cover[inside, None] * (colour - paint[inside])


def _floorboards(canvas: Canvas) -> np.ndarray:
    row, across = np.divmod(canvas.y + RADIUS, BOARD_WIDTH)
    column, along = np.divmod(canvas.x + RADIUS + row * 0.382 * BOARD_LENGTH, BOARD_LENGTH)
    tone = canvas.random.uniform(0.78, 1.15, (32, 32)).astype(np.float32)[row.astype(int), column.astype(int)]
    grain = np.sin(42 * canvas.y + 40 * tone + 2.6 * canvas.noise(1.3, 0.3)) + canvas.noise(0.7, 0.045)
    gaps = canvas.cover(np.minimum(abs(across - 0.04), abs(along - 0.04)) - 0.016)
    rug_shadow = np.exp(-abs(canvas.radius - RUG_RADIUS) / 0.04)
    return (tone * (1 + 0.06 * grain) * (1 - 0.65 * gaps) * (1 - 0.6 * rug_shadow))[..., None] * OAK


def _lay_rug(canvas: Canvas, paint: np.ndarray) -> None:
    from_rim = canvas.radius - RUG_RADIUS
    dashes = 0.07 * np.sin(44 * np.arctan2(canvas.y, canvas.x)) - 0.02
    canvas.coat(paint, WOOL, from_rim)
    canvas.coat(paint, THREAD, np.maximum(abs(from_rim + 0.13) - 0.035, dashes))
    canvas.coat(paint, GRASS, from_rim + 0.26)
    for daisy in range(DAISIES):
        reach, angle = (RUG_RADIUS - 0.5) * np.sqrt((daisy + 0.5) / DAISIES), GOLDEN_ANGLE * daisy
        centre = reach * np.array([np.cos(angle), np.sin(angle)]) + canvas.random.uniform(-0.09, 0.09, 2)
        if abs(centre[1]) > 0.82:  # clear of the track
            _embroider_daisy(canvas, paint, centre, canvas.random.uniform(0.06, 0.1), angle)
    weave = canvas.noise(0.05, 0.05) + canvas.noise(0.45, 0.45) + np.sin(40 * canvas.radius)
    paint *= (1 + 0.05 * weave * canvas.cover(from_rim))[..., None]


def _embroider_daisy(canvas: Canvas, paint: np.ndarray, centre: np.ndarray, size: float, turn: float) -> None:
    rows, columns = (slice(*np.searchsorted(canvas.axis, (at - 2 * size, at + 2 * size))) for at in centre)
    dx, dy = canvas.x[rows] - centre[0], canvas.y[:, columns] - centre[1]
    petals = size * (0.55 + 0.45 * abs(np.cos(2.5 * np.arctan2(dy, dx) + turn)))
    canvas.coat(paint[rows, columns], WOOL, np.hypot(dx, dy) - petals)
    canvas.coat(paint[rows, columns], POLLEN, np.hypot(dx, dy) - 0.33 * size)
