"""Warnings as data, and other people's text made fit to print."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nsss.errors import NsssError
from nsss.files.pointers import pointer_problem

# docs/captures.md explains each of these.
Kind = Literal[
    "ambiguous-photos",
    "bad-points",
    "missing-photos",
    "no-points",
    "other-models",
    "photo-folder",
    "points-misfit",
    "points-rotated",
    "points-unseen",
    "renamed-photos",
    "repeated-photos",
    "resized-photos",
    "rotated-photos",
    "short-file",
    "unposed-photos",
    "unsized-camera",
    "unused-masks",
]


@dataclass(frozen=True)
class CaptureWarning:
    """Something that did not stop a capture from loading, but that its owner should know."""

    kind: Kind
    message: str
    names: tuple[str, ...] = ()  # every file concerned, where str() shows only the first few

    def __str__(self) -> str:
        return printable(f"{self.message}: {first_few(self.names)}" if self.names else self.message)


def warn_of(names: Iterable[str], kind: Kind, message: str) -> list[CaptureWarning]:
    """One warning about all of `names`, or none if there are none."""
    concerned = tuple(sorted(names))
    return [CaptureWarning(kind, message, concerned)] if concerned else []


def refusal(place: object, problem: str) -> NsssError:
    """The error for a problem in a file, or on a line of one."""
    return NsssError(printable(f"{place}: {problem}"))


def refuse_pointer(path: Path) -> None:
    if problem := pointer_problem(path):
        raise refusal(path, problem) from None


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which a terminal would obey or choke on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def excerpt(value: object) -> str:
    try:
        text = repr(value)
    except RecursionError:
        return "deeply nested data"
    return text if len(text) <= 80 else f"{text[:77]}..."


def first_few(names: Sequence[str], shown: int = 5) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
