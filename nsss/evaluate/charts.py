"""Curves and histograms, as coordinates from 0 to 100 for the report's template to draw."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MAX_POINTS = 250


class Ticks(NamedTuple):
    ticks: list[float]  # from one end to the other
    labels: list[str]

    def places(self, values: ArrayLike) -> list[float]:
        shares = (np.asarray(values) - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return np.round(100 * shares, 2).tolist()


class Curve(NamedTuple):
    x: Ticks
    y: Ticks
    points: list[tuple[float, float]]


class Bar(NamedTuple):
    start: float
    tally: int
    height: float


class Histogram(NamedTuple):
    x: Ticks
    y: Ticks
    bars: list[Bar]


def axis(low: float, high: float, *, whole: bool = False) -> Ticks:
    """Round numbers that span a range, in at most six steps."""
    least = max((high - low or abs(high) or 1) / 5, 1 if whole else 0)
    power = 10 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    first = math.floor(low / step)
    ticks = [step * number for number in range(first, max(math.ceil(high / step), first + 1) + 1)]
    return Ticks(ticks, [f"{tick / 1e6:g}M" if step >= 1e5 and tick else f"{tick:,g}" for tick in ticks])


def curve(points: list[tuple[int, float]], last_step: int, *, whole: bool = False) -> Curve | None:
    """A long series is drawn as the means of its neighbouring points. Counts are `whole`, and start at 0."""
    if not points:
        return None
    parts = np.array_split(np.array(points), min(len(points), MAX_POINTS))
    steps, values = np.transpose([part.mean(axis=0) for part in parts])
    x, y = axis(0, last_step, whole=True), axis(0 if whole else values.min(), values.max(), whole=whole)
    return Curve(x, y, list(zip(x.places(steps), y.places(values), strict=True)))


def histogram(values: np.ndarray, x: Ticks, bins: int) -> Histogram:
    ends = x.ticks[0], x.ticks[-1]
    counts, edges = np.histogram(values.clip(*ends), bins, ends)
    y = axis(0, counts.max(), whole=True)
    return Histogram(x, y, list(map(Bar, edges[:-1].tolist(), counts.tolist(), y.places(counts))))
