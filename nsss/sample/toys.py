"""What stands on the ground: a toy train on its track, and a few trees. It drives along +x, and z is up."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from nsss.sample.shapes import Shape, ball, bar, box, drum, ring


class Paint(NamedTuple):
    red: float  # linear reflectance
    green: float
    blue: float
    gloss: float


Part: TypeAlias = tuple[Shape, Paint | None]  # no paint: a hole, cut into the parts that came before

RED = Paint(0.72, 0.03, 0.025, 1.0)
BLUE = Paint(0.02, 0.17, 0.62, 1.0)
TEAL = Paint(0.02, 0.42, 0.5, 0.9)
YELLOW = Paint(0.92, 0.56, 0.03, 0.9)
ORANGE = Paint(0.9, 0.22, 0.02, 1.0)
CREAM = Paint(0.88, 0.82, 0.68, 0.7)
COAL = Paint(0.03, 0.033, 0.045, 1.0)
STEEL = Paint(0.42, 0.45, 0.5, 1.0)
STEAM = Paint(0.9, 0.91, 0.94, 0.0)
WALNUT = Paint(0.2, 0.09, 0.04, 0.2)
FIR = Paint(0.025, 0.23, 0.09, 0.4)
LIME = Paint(0.22, 0.5, 0.05, 0.4)

RAIL_TOP = 0.14
RAIL_SIDES = (-0.5, 0.5)
DECK = 0.72  # the top of each vehicle's chassis


def toys() -> list[Part]:
    running_gear = [*wheels(0.22, 0.46), *wheels(1.12, 0.31), *wheels(1.82, 0.31)]
    running_gear += [*wheels(-1.02, 0.31), *wheels(-1.92, 0.31)]
    trees = [*fir(-1.75, 1.5, 1.0), *fir(-2.1, -1.4, 0.6), *apple_tree(-0.8, 1.62)]
    return [*cab(), *boiler(), *steam(), *wagon(), *chassis(), *running_gear, *track(), *trees]


def cab() -> Iterator[Part]:
    yield box((0.2, 0, 1.22), (0.95, 0.82, 1.04), 0.06), BLUE
    yield box((0.1, 0, 1.34), (0.95, 0.62, 0.66)), None
    yield box((0.2, 0, 1.38), (0.52, 1.0, 0.42), 0.12), None
    for side in (-0.21, 0.21):
        yield drum((0.63, side, 1.55), "x", 0.3, 0.085), None
        yield ring((0.68, side, 1.55), "x", 0.1, 0.028), YELLOW
    yield box((0.18, 0, 1.79), (1.2, 1.02, 0.13), 0.06), RED
    yield box((0.18, 0, 1.87), (0.8, 0.56, 0.1), 0.045), CREAM


def boiler() -> Iterator[Part]:
    height = DECK + 0.34
    yield drum((1.25, 0, height), "x", 1.2, 0.37), RED
    yield drum((1.98, 0, height), "x", 0.34, 0.385, rounding=0.09), COAL
    for x in (0.76, 1.28, 1.8):
        yield drum((x, 0, height), "x", 0.07, 0.395, rounding=0.025), YELLOW
    yield ring((2.16, 0, height), "x", 0.16, 0.045), YELLOW
    yield ball((2.11, 0, height), 0.15), CREAM
    yield bar((1.03, 0, height + 0.3), (1.03, 0, height + 0.46), 0.14), YELLOW
    yield drum((1.62, 0, 1.66), "z", 0.56, 0.165, flare=0.24), BLUE
    yield ring((1.62, 0, 1.93), "z", 0.21, 0.05), YELLOW


def steam() -> Iterator[Part]:
    puffs = [
        (1.61, 0.0, 2.0, 0.14), (1.5, 0.03, 2.16, 0.15), (1.33, -0.06, 2.24, 0.17), (1.16, 0.06, 2.32, 0.2),
        (0.97, -0.05, 2.3, 0.15), (0.66, 0.0, 2.38, 0.13), (0.53, 0.03, 2.36, 0.09),
    ]  # fmt: skip
    for x, y, z, radius in puffs:
        yield ball((x, y, z), radius), STEAM


def wagon() -> Iterator[Part]:
    yield box((-1.47, 0, 0.95), (1.5, 0.82, 0.5), 0.06), TEAL
    yield box((-1.47, 0, 1.19), (1.58, 0.9, 0.08), 0.035), CREAM
    yield box((-1.47, 0, 1.2), (1.32, 0.66, 0.5)), None
    yield ball((-1.06, -0.06, 1.24), 0.25), ORANGE
    yield ball((-1.46, 0.11, 1.2), 0.21), LIME
    yield box((-1.89, -0.02, 1.22), (0.42, 0.42, 0.52), 0.05), YELLOW
    yield ball((-1.89, -0.02, 1.63), 0.16), RED


def chassis() -> Iterator[Part]:
    yield box((0.96, 0, DECK - 0.06), (2.6, 0.8, 0.13)), COAL
    yield box((-1.47, 0, DECK - 0.06), (1.6, 0.8, 0.13)), COAL
    yield bar((-0.75, 0, DECK - 0.07), (-0.25, 0, DECK - 0.07), 0.04), STEEL
    yield ball((-0.5, 0, DECK - 0.07), 0.09), YELLOW
    yield box((2.26, 0, DECK - 0.08), (0.12, 0.96, 0.2)), RED
    for step in range(-2, 3):
        yield bar((2.28, 0.18 * step, 0.56), (2.6 - 0.07 * abs(step), 0.2 * step, 0.24), 0.04), YELLOW


def wheels(x: float, radius: float) -> Iterator[Part]:
    """An axle with an open ring on each end."""
    z, tyre = RAIL_TOP + radius, 0.058
    reach = radius - tyre
    yield bar((x, RAIL_SIDES[0], z), (x, RAIL_SIDES[1], z), 0.035), STEEL
    yield box((x, 0, (z + DECK) / 2 - 0.04), (0.14, 0.3, DECK - z)), COAL
    for y in RAIL_SIDES:
        yield ring((x, y, z), "y", reach, tyre), RED if radius > 0.4 else YELLOW
        yield drum((x, y, z), "y", 0.15, 0.22 * radius), YELLOW if radius > 0.4 else RED
        count = 6 if radius > 0.4 else 3
        for spoke in range(count):
            angle = 2 * math.pi * spoke / count + x
            yield bar((x, y, z), (x + reach * math.cos(angle), y, z + reach * math.sin(angle)), 0.025), CREAM


def track() -> Iterator[Part]:
    for sleeper in range(-6, 7):
        yield box((0.1 + 0.44 * sleeper, 0, 0.02), (0.2, 1.4, 0.1), 0.025), WALNUT
    for y in RAIL_SIDES:
        yield box((0.1, y, RAIL_TOP - 0.04), (5.7, 0.09, 0.08), 0.025), STEEL


def fir(x: float, y: float, size: float) -> Iterator[Part]:
    yield drum((x, y, 0.15 * size), "z", 0.4 * size, 0.08 * size), WALNUT
    for height, radius in ((0.52, 0.29), (0.84, 0.22), (1.14, 0.14)):
        yield drum((x, y, height * size), "z", 0.44 * size, radius * size, flare=-0.6), FIR


def apple_tree(x: float, y: float) -> Iterator[Part]:
    yield drum((x, y, 0.2), "z", 0.5, 0.055), WALNUT
    yield ball((x, y, 0.66), 0.3), LIME
    for apple in range(9):
        up, angle = apple / 6 - 0.5, 2.4 * apple
        out = 0.29 * math.sqrt(1 - up**2)
        yield ball((x + out * math.cos(angle), y + out * math.sin(angle), 0.66 + 0.29 * up), 0.045), RED
