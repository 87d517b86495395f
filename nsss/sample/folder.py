"""Writing into a folder that may be the user's: nothing is touched unless it is provably the sample's own.

A manifest lists each file with its SHA-256. It is written before the files, under a name that marks it
unfinished, and renamed after them. So an interrupted run is recognised as surely as a complete one.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from nsss.errors import NsssError
from nsss.files.atomic import partial_path, replacing

MANIFEST = Path(".nsss-sample")
UNFINISHED = Path(".nsss-sample-unfinished")
FILE_BROWSER_CACHES = {".DS_Store", "Thumbs.db"}  # merely looking at a folder leaves these


def holds_sample(folder: Path, title: str) -> bool:
    """True if the sample of that title is there and whole, False if it can be written. Refuses all else."""
    if folder.exists() and not folder.is_dir():
        _refuse(folder, "is a file")
    if not (folder / MANIFEST).is_file():
        _leftovers(folder)
        return False
    written, digests = _read_manifest(folder / MANIFEST)
    found = _own_files(folder, digests, {MANIFEST})
    if missing := digests.keys() - found:
        _refuse(folder, f"holds a sample from which {min(missing)} was removed")
    if written != title:
        _refuse(folder, f"holds another sample ({written})")
    return True


def fill(folder: Path, title: str, files: Mapping[str, bytes]) -> None:
    """Write the files, clearing away what an interrupted run left."""
    for leftover in _leftovers(folder):
        (folder / leftover).unlink()
    folder.mkdir(parents=True, exist_ok=True)
    lines = [title, *(f"{hashlib.sha256(data).hexdigest()} {name}" for name, data in files.items())]
    for name, data in {UNFINISHED.name: "\n".join(lines).encode(), **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as file:
            file.write(data)
    (folder / UNFINISHED).replace(folder / MANIFEST)


def _leftovers(folder: Path) -> set[Path]:
    """What an interrupted run wrote, apart from its manifest. Refuses a folder with anything else in it."""
    digests = _read_manifest(folder / UNFINISHED)[1] if (folder / UNFINISHED).is_file() else {}
    half_written = {partial_path(name) for name in (UNFINISHED, *digests)}
    return _own_files(folder, digests, {UNFINISHED, *half_written}) - {UNFINISHED}


def _own_files(folder: Path, digests: Mapping[Path, str], unchecked: set[Path]) -> set[Path]:
    """The files in the folder, each of which must either match its digest or be among the unchecked."""
    subfolders = {parent for name in digests for parent in name.parents}
    found = set()
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if name.name in FILE_BROWSER_CACHES:
            continue
        expected = (
            name in subfolders if path.is_dir() else path.is_file() and (name in digests or name in unchecked)
        )
        if path.is_symlink() or not expected:
            _refuse(folder, f"holds {name}, which `nsss sample` did not write")
        if name in digests and hashlib.sha256(path.read_bytes()).hexdigest() != digests[name]:
            _refuse(folder, f"holds a sample in which {name} was changed")
        if path.is_file():
            found.add(name)
    return found


def _read_manifest(path: Path) -> tuple[str, dict[Path, str]]:
    title, *lines = path.read_text("utf-8", "replace").split("\n")
    entries = (line.partition(" ") for line in lines)
    return title, {Path(name): digest for digest, _, name in entries if Path(name).name}


def _refuse(folder: Path, reason: str) -> NoReturn:
    raise NsssError(f"{folder} {reason}, so it was left as it is. Give `nsss sample` a new or empty folder.")
