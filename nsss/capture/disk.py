"""Finding files by names that another system, or a person, spelled a little differently."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nsss.files.pointers import pointer_problem

PHOTO_SUFFIXES = {".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Poses are often computed from these, and the photos converted afterwards.
UNREADABLE_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".exr", ".heic", ".heif", ".nef"}
IMAGE_FOLDER = re.compile(r"images(?:_([0-9]+))?")


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve would follow a link away from the photos)


def by_size(folders: Iterable[Path], pattern: re.Pattern[str]) -> list[Path]:
    """Those whose names match, by the factor of shrinking that the pattern's group holds."""
    matches = {folder: pattern.fullmatch(folded(folder.name)) for folder in folders}
    factors = {folder: int(match[1] or 0) for folder, match in matches.items() if match}
    return sorted(factors, key=factors.__getitem__)


def folded(name: str) -> str:
    """Windows and macOS ignore case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def without_photo_suffix(name: str) -> str:
    """Only a picture's suffix goes: the end of `frame.001` is part of its name."""
    stem, suffix = posixpath.splitext(name)
    return stem if suffix.lower() in PHOTO_SUFFIXES | UNREADABLE_SUFFIXES else name


def is_photo(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in PHOTO_SUFFIXES


@dataclass
class _Entries:
    """One folder's names, each under its folded spelling."""

    files: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    folders: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    photos_by_stem: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


class Disk:
    """Lists each folder once, so that a look-up costs the same among ten photos and a million."""

    def __init__(self) -> None:
        self._listed: dict[Path, _Entries] = {}

    def files(self, folder: Path) -> list[str]:
        return _visible(self._entries(folder).files)

    def folders(self, folder: Path) -> list[Path]:
        return [folder / name for name in _visible(self._entries(folder).folders)]

    def readable_folders(self, folder: Path) -> list[Path]:
        """For looking around, which a locked `lost+found` should not stop."""
        return [inner for inner in self.folders(folder) if os.access(inner, os.R_OK | os.X_OK)]

    def photos_under(self, folder: Path) -> Iterator[Path]:
        return (path for path in self.files_under(folder) if is_photo(path.name))

    def files_under(self, folder: Path) -> Iterator[Path]:
        yield from (folder / name for name in self.files(folder))
        for inner in self.readable_folders(folder):
            if not inner.is_symlink():  # a link may lead back up
                yield from self.files_under(inner)

    def image_folders(self, parent: Path) -> list[Path]:
        """`images`, `images_2`, `images_4` and so on, as far as they exist: largest pictures first."""
        return by_size(self.folders(parent), IMAGE_FOLDER)

    def folder(self, start: Path, name: str) -> Path | None:
        """The folder that a posix path leads to from `start`."""
        if posixpath.isabs(name) or Path(name).is_absolute():
            return Path(name) if os.path.isdir(name) else None  # noqa: PTH112 (Path's raises on long names)
        for part in name.split("/"):
            if part == "..":
                start = start.parent
            elif part not in ("", "."):
                fits = _closest(part, self._entries(start).folders.get(folded(part), []))
                if len(fits) != 1:
                    return None
                start /= fits[0]
        return start

    def file(self, start: Path, name: str) -> Path | None:
        """The one file that a posix path names, whatever its case."""
        fits = self._fits(start, name, any_suffix=False)
        return fits[0] if len(fits) == 1 else None

    def photos(self, start: Path, name: str) -> list[Path]:
        """The files that fit a photo's path best: as spelled, else in any case, else with any suffix."""
        return self._fits(start, name, any_suffix=True)

    def _fits(self, start: Path, name: str, any_suffix: bool) -> list[Path]:
        parents, leaf = posixpath.split(name)
        folder = self.folder(start, parents)
        if folder is None:
            return []
        entries, key = self._entries(folder), folded(leaf)
        fits = entries.files.get(key, [])
        if any_suffix:
            # Blender's paths have no suffix, and mean .png.
            fits = (
                fits
                or entries.files.get(f"{key}.png")
                or entries.photos_by_stem.get(without_photo_suffix(key), [])
            )
        return [folder / fit for fit in _closest(leaf, fits)]

    def _entries(self, folder: Path) -> _Entries:
        if folder not in self._listed:
            entries = self._listed[folder] = _Entries()
            with os.scandir(folder) as found:
                for entry in found:
                    key = folded(entry.name)
                    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (likewise, on loops)
                        is_file = pointer_problem(Path(entry)) is not None  # to be named when it is opened
                    elif not (is_file := entry.is_file()) and entry.is_dir():
                        entries.folders[key].append(entry.name)
                    if is_file:
                        entries.files[key].append(entry.name)
                        if is_photo(key):
                            entries.photos_by_stem[without_photo_suffix(key)].append(entry.name)
        return self._listed[folder]


def _closest(name: str, fits: list[str]) -> list[str]:
    """Among files that differ only in case, those with the case that was asked for."""
    if len(fits) < 2:
        return fits
    same_stem = [fit for fit in fits if without_photo_suffix(fit) == without_photo_suffix(name)]
    return [name] if name in fits else sorted(same_stem or fits)


def _visible(names: dict[str, list[str]]) -> list[str]:
    """Leaves out what macOS and Synology scatter about: `.DS_Store`, `._a.jpg`, `__MACOSX`, `@eaDir`."""
    every = (name for spellings in names.values() for name in spellings)
    return sorted(name for name in every if not name.startswith((".", "__MACOSX", "@eaDir")))
