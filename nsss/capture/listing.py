"""What every format's reader returns: a capture as its files describe it, before any photo is looked for."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from nsss.capture.cloud import Cloud
from nsss.capture.lens import Lens, Size
from nsss.capture.wording import CaptureWarning

Role = Literal["train", "test", "spare"]  # a spare view is neither trained on nor scored


@dataclass(frozen=True, eq=False)
class PosedPhoto:
    """One posed photo."""

    place: str  # the file and line that list it, for messages
    name: str
    lens: Lens | Callable[[Size], Lens]  # a function where the files leave the size to the photo
    rotation: np.ndarray  # (3, 3), world to camera
    translation: np.ndarray  # (3,)
    role: Role = "train"
    mask_name: str | None = None


@dataclass(frozen=True, eq=False)
class Listing:
    format: str
    source: Path  # the model's folder, or the JSON file
    photos: list[PosedPhoto]
    read_cloud: Callable[[], Cloud]  # deferred, as only one of a capture's models is used
    photo_folders: list[Path]  # where the photos' names start from, likeliest first
    warnings: list[CaptureWarning] = field(default_factory=list)
    mask_home: Path | None = None  # where the search for masks ends, if short of the capture's folder


def posix_name(name: str) -> str:
    """One spelling for a path, whichever system wrote it."""
    return posixpath.normpath(name.replace("\\", "/"))
