"""A model's `Exposures` as header comments: the vignetting, then seven bytes for each photo."""

import base64
import math
from collections.abc import Sequence

import numpy as np

from nsss.exposures import MARK_BYTES, Exposures
from nsss.files.provenance import LINE_LENGTH

START = ["nsss", "exposures"]
MOST_PHOTOS = 256  # with the other comments, these keep a header within the 10 kB that some viewers read
ENTRY = np.dtype([("mark", f"V{MARK_BYTES}"), ("levels", "i1", 3)])
# From the levels to the gains' logarithms: green's, and red's and blue's differences from it.
BASIS = np.array([[1 / 100, 1 / 100, 1 / 100], [1 / 300, 0, 0], [0, 0, 1 / 300]])


def exposure_comments(exposures: Exposures) -> list[str]:
    """Of the first `MOST_PHOTOS` photos, among which a trainer puts the held-out ones."""
    kept = list(exposures.gains.items())[:MOST_PHOTOS]
    entries = np.array([(mark, _levels(gain)) for mark, gain in kept], ENTRY)
    text = base64.b85encode(np.array(exposures.vignette, "<f4").tobytes() + entries.tobytes()).decode()
    return [
        " ".join([*START, text[at : at + LINE_LENGTH]])
        for at in range(0, len(text) * bool(kept or exposures.vignette), LINE_LENGTH)
    ]


def exposures_in(comments: Sequence[str]) -> Exposures:
    """Raises ValueError for damaged ones."""
    if not (text := "".join(words[-1] for words in map(str.split, comments) if words[:2] == START)):
        return Exposures()
    try:
        data = base64.b85decode(text)
        vignette, entries = float(np.frombuffer(data, "<f4", 1)[0]), np.frombuffer(data, ENTRY, offset=4)
        if not math.isfinite(vignette):
            raise ValueError
    except ValueError:
        raise ValueError("its photos' exposures cannot be read") from None
    gains = np.exp(entries["levels"] @ BASIS).tolist()
    return Exposures(vignette, dict(zip(map(bytes, entries["mark"]), map(tuple, gains), strict=True)))


def as_stored(gains: np.ndarray) -> np.ndarray:
    """(photos, 3) gains, rounded as a file will, so that a model scores the same before and after saving."""
    return np.exp(_levels(gains) @ BASIS)


def _levels(gains: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.rint(np.log(gains) @ np.linalg.inv(BASIS)).clip(-127, 127)
