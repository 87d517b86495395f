"""A capture: its views, which of them are held out, and its sparse points."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nsss.capture.view import PictureFile, View
from nsss.capture.wording import CaptureWarning, first_few, printable
from nsss.errors import NsssError


@dataclass(frozen=True, eq=False)
class Capture:
    root: Path  # the absolute path that was read: reading it again gives this capture
    folder: Path  # holds the whole capture; `root`, unless that named a part of it
    format: str
    source: Path  # the model's folder or the JSON file that was chosen
    photo_folder: Path
    listed_photos: int  # with a pose, whether or not their files were found
    photos_on_disk: int  # with or without a pose
    views: list[View] = field(repr=False)  # sorted by their files' paths
    points: np.ndarray = field(repr=False)  # (n, 3) float64, finite
    colours: np.ndarray = field(repr=False)  # (n, 3) uint8
    warnings: list[CaptureWarning]
    holdout: int = 8
    max_size: int | None = None

    @classmethod
    def of(cls, views: Sequence[View], points: ArrayLike = (), colours: ArrayLike = 128) -> "Capture":
        """Views and (n, 3) points of one's own, with no folder. All are for training, until it is `split`."""
        nowhere, places = Path(os.devnull), np.asarray(points, float).reshape(-1, 3)
        cloud = places, np.broadcast_to(np.asarray(colours, np.uint8), places.shape)
        empty = cls(nowhere, nowhere, "views", nowhere, nowhere, len(views), 0, [], *cloud, [])
        return empty.with_views(views)

    @property
    def train(self) -> list[View]:
        return self._train_and_test[0]

    @property
    def test(self) -> list[View]:
        return self._train_and_test[1]

    def holds(self, path: Path) -> bool:
        """Whether `path` lies among the capture's files, where nsss writes nothing."""
        place = path.resolve()
        if any(place.is_relative_to(folder.resolve()) for folder in (self.folder, self.photo_folder)):
            return True
        # Photos elsewhere may lie in a home folder, not all of which belongs to the capture.
        elsewhere = {view.file.path.parent for view in self.views if isinstance(view.file, PictureFile)}
        return any(folder.resolve() in (place, place.parent) for folder in elsewhere)

    def with_views(self, train: Sequence[View], test: Sequence[View] = ()) -> "Capture":
        """The capture with just these views, trained on and held out as given. The points stay."""
        views = [replace(view, role="train") for view in train] + [
            replace(view, role="test") for view in test
        ]
        if not train:
            raise NsssError("train is empty. Give at least one view to train on.")
        if repeated := [name for name, count in Counter(view.name for view in views).items() if count > 1]:
            raise NsssError(printable(f"Views were given twice: {first_few(repeated)}. Give each name once."))
        views = [view.shrunk(self.max_size) for view in views]
        return replace(self, views=views, holdout=(self.holdout or 8) if test else 0)

    def split(self, holdout: int) -> "Capture":
        """Hold out every `holdout`th view, or those that the files or `with_views` name. 0 trains on all."""
        if holdout < 0:
            raise NsssError(
                f"holdout is {holdout}. Give 0 to train on every photo, or N to hold out every Nth."
            )
        return replace(self, holdout=holdout)

    def shrunk(self, max_size: int | None) -> "Capture":
        """The capture with no photo's side longer than `max_size`. None or 0 gives the files' own sizes."""
        if max_size is not None and max_size < 0:
            raise NsssError(
                f"max_size is {max_size}. Give a number of pixels, or 0 to keep the photos' size."
            )
        return replace(self, views=[view.shrunk(max_size) for view in self.views], max_size=max_size)

    @cached_property
    def _train_and_test(self) -> tuple[list[View], list[View]]:
        if self.holdout == 0:
            return list(self.views), []
        train, test = ([view for view in self.views if view.role == role] for role in ("train", "test"))
        if train and test:
            return train, test
        views = train or self.views
        train = [view for index, view in enumerate(views) if index % self.holdout]
        return (train, views[:: self.holdout]) if train else (list(views), [])
