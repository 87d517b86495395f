"""Pairs each posed photo with its file and its mask."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from nsss.capture.companions import Masks, companions_among
from nsss.capture.disk import Disk, folded, is_photo
from nsss.capture.listing import Listing, PosedPhoto
from nsss.capture.wording import CaptureWarning, first_few, refusal, warn_of


@dataclass(frozen=True)
class Match:
    entry: PosedPhoto
    path_name: str  # the file's path from the photo folder, which may lead out of it
    photo: Path
    mask: Path | None
    alpha_file: Path | None


@dataclass(frozen=True)
class Matching:
    folder: Path
    matches: list[Match]  # sorted by path_name
    photos_on_disk: int
    warnings: list[CaptureWarning]


@dataclass(frozen=True)
class _Search:
    """What one folder offers for each listed name."""

    folder: Path
    prefix: str  # left off the front of every name
    fits: dict[str, list[Path]]

    @property
    def found(self) -> int:
        return sum(map(bool, self.fits.values()))


def match_photos(disk: Disk, listing: Listing, capture_folder: Path) -> Matching:
    entries, repeated = _without_repeats(listing.photos)
    search = _best_search(disk, listing, [entry.name for entry in entries])
    photos = _unambiguous(search)
    missing = [name for name, fits in search.fits.items() if not fits]
    ambiguous = [name for name, fits in search.fits.items() if fits and name not in photos]
    if not photos:
        raise refusal(
            search.folder,
            f"no listed photo has a file of its own, for several fit: {first_few(ambiguous)}. "
            "Keep one file for each photo.",
        )
    masks = Masks(disk, listing.mask_home or capture_folder, photos.values())
    matches = []
    for entry in entries:
        if photo := photos.get(entry.name):
            name = _relative(photo, search.folder)
            mask = _mask(disk, masks, listing, entry, photo)
            matches.append(Match(entry, name, photo, mask, masks.alpha_of(photo)))
    matches.sort(key=lambda match: match.path_name)

    renamed = [f"{name} is {photo.name}" for name, photo in photos.items() if _is_renamed(name, photo)]
    used_masks = {file for match in matches for file in (match.mask, match.alpha_file)}
    unused_masks = [_relative(mask, capture_folder) for mask in masks.unused(used_masks)]
    unposed = [_relative(path, search.folder) for path in _unposed(disk, search, capture_folder) - used_masks]
    on_disk = len(photos) + len(unposed)
    warnings = [
        *_folder_warnings(search, listing),
        *warn_of(
            missing,
            "missing-photos",
            f"skipped {len(missing):,} of {len(entries):,} posed photos, as their files are missing",
        ),
        *warn_of(
            ambiguous, "ambiguous-photos", f"skipped {len(ambiguous):,} photos that no single file fits"
        ),
        *warn_of(repeated, "repeated-photos", f"{len(repeated):,} photos are listed twice, and used once"),
        *warn_of(renamed, "renamed-photos", f"{len(renamed):,} photos were found under another spelling"),
        *warn_of(unposed, "unposed-photos", f"{len(photos):,} of {on_disk:,} photos have poses; left out"),
        *warn_of(unused_masks, "unused-masks", "some masks are named after no photo in use"),
    ]
    return Matching(search.folder, matches, on_disk, warnings)


def _without_repeats(entries: list[PosedPhoto]) -> tuple[list[PosedPhoto], set[str]]:
    first: dict[str, PosedPhoto] = {}
    repeated = set()
    for entry in entries:
        earlier = first.setdefault(entry.name, entry)
        if earlier is entry:
            continue
        if not (
            np.allclose(earlier.rotation, entry.rotation)
            and np.allclose(earlier.translation, entry.translation)
        ):
            raise refusal(
                entry.place,
                f"{entry.name} already has another pose, at {earlier.place}. Remove the wrong one.",
            )
        repeated.add(entry.name)
    return list(first.values()), repeated


def _best_search(disk: Disk, listing: Listing, names: list[str]) -> _Search:
    """The likeliest folder with a fair share: photos deleted from images/ are not sought in images_4/."""
    searches = []
    for search in _searches(disk, listing.photo_folders, names):
        searches.append(search)
        if 2 * search.found >= len(names):
            return search
    most = max(search.found for search in searches)
    if most == 0:
        raise refusal(
            listing.source,
            f"none of its {len(names):,} photos was found ({first_few(names, 3)}). Searched "
            f"{', '.join(map(str, listing.photo_folders))}. Put the photos under those names in an images "
            "folder there, as JPEG, PNG, TIFF, WebP, AVIF, BMP or PPM.",
        )
    return next(search for search in searches if 2 * search.found >= most)


def _searches(disk: Disk, folders: list[Path], names: list[str]) -> Iterator[_Search]:
    """Names as they stand, and then without the folders they share, which may be another machine's."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    shared = [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, levels)]
    for depth in range(len(shared) + 1):
        prefix = "".join(f"{part}/" for part in shared[:depth])
        for folder in folders:
            yield _Search(
                folder, prefix, {name: disk.photos(folder, name.removeprefix(prefix)) for name in names}
            )


def _unambiguous(search: _Search) -> dict[str, Path]:
    """A file that several names fit goes to the one that spells it exactly, or to none."""
    claims = defaultdict(list)
    for name, fits in search.fits.items():
        if len(fits) == 1:
            claims[fits[0]].append(name)
    photos = {}
    for photo, names in claims.items():
        if len(names) > 1:
            names = [name for name in names if posixpath.basename(name) == photo.name]
        if len(names) == 1:
            photos[names[0]] = photo
    return photos


def _is_renamed(name: str, photo: Path) -> bool:
    return posixpath.basename(name) not in (photo.name, photo.stem)


def _relative(path: Path, folder: Path) -> str:
    return (
        os.path.relpath(path, folder).replace(os.sep, "/") if path.drive == folder.drive else path.as_posix()
    )


def _unposed(disk: Disk, search: _Search, capture_folder: Path) -> set[Path]:
    listed = {path for fits in search.fits.values() for path in fits}
    if search.folder == capture_folder:  # which also holds masks, renders and the like
        parents = {path.parent for path in listed}
        present = {parent / name for parent in parents for name in disk.files(parent) if is_photo(name)}
    else:
        present = set(disk.photos_under(search.folder))
    return present - listed - companions_among(present, search.folder)


def _folder_warnings(search: _Search, listing: Listing) -> list[CaptureWarning]:
    expected = search.folder == listing.source.parent or folded(search.folder.name) == "images"
    if expected and not search.prefix:
        return []
    listed = f", though they are listed under {search.prefix}" if search.prefix else ""
    return [CaptureWarning("photo-folder", f"using the photos in {search.folder}{listed}")]


def _mask(disk: Disk, masks: Masks, listing: Listing, entry: PosedPhoto, photo: Path) -> Path | None:
    if not entry.mask_name:
        return masks.of(photo, entry.name)
    shrunk = [
        (folder, entry.mask_name.partition("/")[2]) for folder in masks.folders_in(masks.capture_folder)
    ]
    for folder, name in [(listing.source.parent, entry.mask_name), *shrunk]:
        if len(fits := disk.photos(folder, name)) == 1:
            return fits[0]
    raise refusal(entry.place, f'the mask {entry.mask_name} is missing. Restore it, or remove "mask_path".')
