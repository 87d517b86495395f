"""Which of a capture's views a model was trained on, and which are truly held out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from nsss.capture import Capture, View
from nsss.capture.listing import Role
from nsss.files.provenance import MOST_HELD_OUT_MARKS, Provenance, bloom_filter
from nsss.model import Mixture

Standing: TypeAlias = Literal["held out", "trained", "new"]
SAMPLED_BYTES = 4096


@dataclass(frozen=True, eq=False)
class SplitCapture(Capture):
    """A capture whose `train` and `test` are one model's own, and follow from no rule."""

    assumed: bool = False  # as in Split

    @classmethod
    def splitting(
        cls, capture: Capture, train: list[View], test: list[View], assumed: bool = False
    ) -> "SplitCapture":
        roles: dict[View, Role] = dict.fromkeys(train, "train")
        roles.update(dict.fromkeys(test, "test"))
        views = [replace(view, role=roles.get(view, "spare")) for view in capture.views]
        given = {field.name: getattr(capture, field.name) for field in fields(Capture)}
        return replace(cls(**given, assumed=assumed), views=views)

    @property
    def train(self) -> list[View]:
        return [view for view in self.views if view.role == "train"]

    @property
    def test(self) -> list[View]:
        return [view for view in self.views if view.role == "test"]


@dataclass(frozen=True)
class Split:
    train: list[View]
    test: list[View]
    assumed: bool  # nothing proves that the model never saw the test views


class Marks(NamedTuple):
    """Finding poses again, shrinking and renaming each change only one of a photo's marks."""

    pose: int
    content: int
    name: int


def provenance_of(capture: Capture, steps: int, init: Mixture | None = None) -> Provenance:
    """The `Mixture.provenance` for a run of so many steps on `capture.train`, started from `init`."""
    earlier = init.provenance if init is not None else None
    trained = list(map(marks_of, capture.train))
    held_out: list[Marks] = []
    for marks in map(marks_of, capture.test):
        (trained if earlier and _standing(marks, earlier) == "trained" else held_out).append(marks)
    seen = {mark for marks in trained for mark in marks}
    poses_first = [mark for kind in zip(*held_out, strict=True) for mark in kind if mark not in seen]
    return Provenance(
        steps=steps,
        earlier_steps=earlier.steps + earlier.earlier_steps if earlier else 0,
        photos=len(capture.train),
        holdout=min(capture.holdout, 2**32 - 1),
        unknown_start=earlier.unknown_start if earlier else init is not None,
        trained=bloom_filter(seen) | (earlier.trained if earlier else 0),
        held_out=tuple(poses_first[:MOST_HELD_OUT_MARKS]),
    )


def split_of(model: Mixture, capture: Capture) -> Split:
    """The views that the model was trained on, and those that were held out from it and from its start.

    Photos that were added later are test views only where the capture has none of those that were held out.
    """
    return _split(capture, model.provenance)


def _split(capture: Capture, provenance: Provenance | None) -> Split:
    if provenance is None:
        return Split(capture.train, capture.test, assumed=True)
    marks = {view: marks_of(view) for view in capture.views}
    standings = {view: _standing(marks[view], provenance) for view in capture.views}
    train, held_out, new = (
        [view for view in capture.views if standings[view] == standing]
        for standing in ("trained", "held out", "new")
    )
    if not held_out or len(provenance.held_out) == MOST_HELD_OUT_MARKS:  # then the list may be cut short
        by_rule = set(capture.split(provenance.holdout or capture.holdout).test)
        test = {*held_out, *(by_rule.intersection(new) or ([] if held_out else new))}
    else:
        test = set(held_out)
    # Where most photos have a new pose and new bytes, any of them may be a training photo under a new name.
    known = sum(_standing_by(marks[view][:2], provenance) != "new" for view in capture.views)
    by_name_alone = any(_standing_by(marks[view][:2], provenance) == "new" for view in test)
    assumed = provenance.unknown_start or (by_name_alone and 2 * known < provenance.photos)
    return Split(train, [view for view in capture.views if view in test], assumed)


def with_split(capture: Capture, provenance: Provenance | None) -> SplitCapture:
    """The capture, split as a model of this provenance has it."""
    if isinstance(capture, SplitCapture):
        return capture
    split = _split(capture, provenance)
    return SplitCapture.splitting(capture, split.train, split.test, split.assumed)


def trained_among(model: Mixture, views: Sequence[View]) -> int:
    """How many of the views the model is known to have been trained on."""
    known = model.provenance
    return sum(_standing(marks_of(view), known) == "trained" for view in views) if known else 0


def marks_of(view: View) -> Marks:
    pose = np.round([*view.camera.rotation.flat, *view.camera.centre], 3) + 0.0
    name = str(PurePosixPath(view.name.casefold()).with_suffix("")).encode(errors="replace")
    try:
        with view.file.open() as file:
            size = file.seek(0, 2)
            file.seek(size // 2)
            content = b"%d " % size + file.read(SAMPLED_BYTES)
    except OSError:  # whatever needs its pixels will say so
        content = name
    return Marks(
        _mark(b"pose", pose.astype("<f8").tobytes()), _mark(b"content", content), _mark(b"name", name)
    )


def _mark(kind: bytes, data: bytes) -> int:
    return int.from_bytes(hashlib.blake2s(data, digest_size=4, person=kind).digest())


def _standing(marks: Marks, provenance: Provenance) -> Standing:
    """A name counts last, since renumbering gives it to another photo."""
    standing = _standing_by(marks[:2], provenance)
    return _standing_by(marks[2:], provenance) if standing == "new" else standing


def _standing_by(marks: tuple[int, ...], provenance: Provenance) -> Standing:
    if any(mark in provenance.held_out for mark in marks):
        return "held out"
    return "trained" if any(map(provenance.may_have_trained_on, marks)) else "new"
