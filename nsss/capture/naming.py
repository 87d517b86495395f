"""The names of views and of their renders. They are published with scores, so they name no private folder."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from nsss.capture.disk import folded, without_photo_suffix
from nsss.capture.listing import Listing
from nsss.capture.matching import Match


def view_names(matches: Sequence[Match], listing: Listing, folders: Sequence[Path]) -> list[str]:
    """Each photo's path from the first of `folders` that holds it or, outside them all, its file's name.

    Where files' names repeat, outside folders are numbered. Both go by the listed photos, so that
    deleting one renames no other.
    """
    listed = [posixpath.split(name) for name in {entry.name for entry in listing.photos}]
    is_repeated = len({without_photo_suffix(folded(leaf)) for _, leaf in listed}) < len(listed)
    numbers = {parent: number for number, parent in enumerate(sorted({parent for parent, _ in listed}), 1)}
    names = [match.path_name for match in matches]
    taken = set(names)
    for index, match in enumerate(matches):
        if not (match.path_name.startswith("../") or Path(match.path_name).is_absolute()):
            continue
        parent = match.photo.parent.resolve()
        if home := next((each for each in map(Path.resolve, folders) if parent.is_relative_to(each)), None):
            name = (parent.relative_to(home) / match.photo.name).as_posix()
        else:
            name = f"outside-{numbers[posixpath.dirname(match.entry.name)]}/" * is_repeated + match.photo.name
        while name in taken:
            name = f"_{name}"
        taken.add(name)
        names[index] = name
    return names


def output_names(names: Sequence[str]) -> list[str]:
    """Each name as a .png that stays inside a folder and differs from the others, even on Windows."""
    paths = [
        "/".join(re.sub(r"[:\\]", "_", part) for part in name.split("/") if part.strip(". "))
        for name in names
    ]
    plain = [f"{without_photo_suffix(path)}.png" for path in paths]
    owners: dict[str, int] = {}
    for index, name in enumerate(plain):
        owners.setdefault(folded(name), index)
    for index, path in enumerate(paths):
        while owners.setdefault(folded(plain[index]), index) != index:
            plain[index], path = f"{path}.png", f"{path}_{index}"
    return plain
