"""Which of a capture's views a model was trained on, and which are truly held out."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from nsss.camera import Camera
from nsss.capture import Capture, View
from nsss.capture.listing import Role
from nsss.files.cameras import kept_cameras
from nsss.files.provenance import MOST_HELD_OUT_MARKS, Provenance, bloom_filter
from nsss.model import Mixture
from nsss.paths.framing import poses_of

Standing: TypeAlias = Literal["held out", "trained", "new"]
SAMPLED_BYTES = 4096
TRIED_HOLDOUTS = range(33)
POSE_TOLERANCE = 1e-4  # a model's file keeps five decimals of a rotation, and six digits of a position


@dataclass(frozen=True, eq=False)
class SplitCapture(Capture):
    """A capture whose `train` and `test` are one model's own, and follow from no rule."""

    assumed: bool = False  # nothing proves that the model never saw the test views

    @classmethod
    def splitting(
        cls, capture: Capture, train: Iterable[View], test: Iterable[View], assumed: bool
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


class Marks(NamedTuple):
    """Finding poses again, shrinking and renaming each change only one of a photo's marks."""

    pose: int
    content: int
    name: int


def provenance_of(capture: Capture, steps: int, init: Mixture | None = None) -> Provenance:
    """The `Mixture.provenance` for a run of so many steps on `capture.train`, started from `init`."""
    earlier = None if init is None else _known_provenance(init, capture)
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


def split_of(model: Mixture, capture: Capture) -> SplitCapture:
    """The views that the model was trained on, and those that were held out from it and from its start."""
    return with_split(capture, _known_provenance(model, capture))


def with_split(capture: Capture, provenance: Provenance | None) -> SplitCapture:
    """Photos that were added later are test views only if the capture has none of the held-out ones."""
    if isinstance(capture, SplitCapture):
        return capture
    if provenance is None:
        return SplitCapture.splitting(capture, capture.train, capture.test, assumed=True)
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
    return SplitCapture.splitting(capture, train, test, assumed)


def split_by_cameras(model: Mixture, capture: Capture, holdouts: Iterable[int]) -> Capture | None:
    """A model of 0.2.0 has no provenance, but the cameras that it keeps give away its split."""
    if any(places := views_at(model, capture.views)):
        for split in map(capture.split, holdouts):
            kept = kept_cameras(split.train)
            if len(kept) == len(places) and all(map(set.__contains__, places, kept)):
                return split
    return None


def views_at(model: Mixture, views: Sequence[View]) -> list[set[View]]:
    """For each of the cameras that the model keeps, the views that have its pose."""
    positions, rotations = poses_of([view.camera for view in views])
    reach = np.abs(positions - model.origin).max()

    def at(camera: Camera) -> set[View]:
        near = np.abs(positions - camera.centre).max(axis=1) <= POSE_TOLERANCE * reach / 10
        aligned = np.abs(rotations - camera.rotation).max(axis=(1, 2)) <= POSE_TOLERANCE
        return {views[index] for index in np.flatnonzero(near & aligned).tolist()}

    return [at(camera) for camera in model.cameras]


def _known_provenance(model: Mixture, capture: Capture) -> Provenance | None:
    if not model.provenance and (split := split_by_cameras(model, capture, TRIED_HOLDOUTS)):
        return replace(provenance_of(split, steps=0), unknown_start=True)
    return model.provenance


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
