"""The header comments of nsss's own layout: its format version, the render settings and the origin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, get_args

import numpy as np

from nsss.kernel_names import KERNEL_NAMES
from nsss.parameters import Cutoff, RenderSettings

FORMAT_VERSION = 2  # 1 is the same, but never has exposures or another kernel than student and gaussian


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def _not_negative(text: str) -> float:
    if (number := _finite(text)) < 0:
        raise ValueError
    return number


def _triple(text: str) -> tuple[float, float, float]:
    x, y, z = map(_finite, text.split())
    return x, y, z


def _choice(*values: object) -> tuple[Callable[[str], Any], str]:
    by_text = {str(value).lower(): value for value in values}
    return by_text.__getitem__, " or ".join(by_text)


# For each key: how to read its text, and what that text should be.
KEYS: dict[str, tuple[Callable[[str], Any], str]] = {
    "format": _choice(1, FORMAT_VERSION),
    "kernel": (
        lambda text: KERNEL_NAMES[KERNEL_NAMES.index(text)],
        "a kernel family that this program has defined",
    ),
    "cutoff": _choice(*get_args(Cutoff)),
    "blur": (_not_negative, "a finite number, 0 or more"),
    "compensate": _choice(True, False),
    "near": (_not_negative, "a finite number, 0 or more"),
    "background": (_triple, "three finite numbers"),
    "origin": (_triple, "three finite numbers"),
}


def as_text(value: Any) -> str:
    """A setting in words. Python prints a float with just the digits that read back to the same bits."""
    return " ".join(str(item).lower() for item in np.ravel(value).tolist())


def to_comments(settings: RenderSettings, origin: np.ndarray) -> list[str]:
    """Raises ValueError for a value that could not be read back."""
    values = {"format": FORMAT_VERSION, **asdict(settings), "origin": origin}
    comments = [f"nsss {key} {as_text(value)}" for key, value in values.items()]
    from_comments(comments)
    return comments


def from_comments(comments: Sequence[str]) -> tuple[RenderSettings, np.ndarray] | None:
    """The settings and origin, or None if no comment is nsss's. Raises ValueError for a faulty one."""
    texts = _texts(comments)
    if not texts:
        return None
    values = {}
    for key, (parse, expected) in KEYS.items():
        if key not in texts:
            raise ValueError(f'the header comment "nsss {key}" is missing')
        try:
            values[key] = parse(texts[key])
        except (KeyError, ValueError):
            raise ValueError(f"{key} is {texts[key][:60]!r}, where {expected} was expected") from None
    del values["format"]
    origin = np.array(values.pop("origin"))
    return RenderSettings(**values), origin


def newer_version(comments: Sequence[str]) -> int | None:
    """The file's format version, if it is one that this nsss does not know yet."""
    text = _texts(comments).get("format", "")[:9]
    return int(text) if text.isdecimal() and int(text) > FORMAT_VERSION else None


def _texts(comments: Sequence[str]) -> dict[str, str]:
    starts = [["nsss", key] for key in KEYS]
    return {words[1]: " ".join(words[2:]) for words in map(str.split, comments) if words[:2] in starts}
