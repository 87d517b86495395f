"""Which files in a folder are the capture's cameras."""

import re
from dataclasses import replace
from pathlib import Path

from nsss.capture.disk import Disk, folded, is_photo
from nsss.capture.formats.colmap import model_files, read_model
from nsss.capture.formats.transforms import read_transforms
from nsss.capture.listing import Listing, Role
from nsss.capture.wording import first_few, refusal, warn_of
from nsss.errors import NsssError
from nsss.limits import MAX_PHOTOS

SEARCHED = (
    "cameras and images (.bin or .txt) in the folder itself, sparse, sparse/*, colmap, colmap/sparse and "
    "colmap/sparse/*; transforms_train.json; transforms.json; any other JSON file with frames"
)


def capture_folder(disk: Disk, path: Path) -> Path:
    """The folder that holds the whole capture, given it, its JSON file, or one of its models."""
    folder = path if path.is_dir() else path.parent
    if not model_files(disk, folder):
        return folder
    for above in (folder, *folder.parents[:3]):
        is_sparse = "sparse" in (folded(above.name), folded(above.parent.name))
        if disk.sized_folders(above, "images") or (not is_sparse and any(map(is_photo, disk.files(above)))):
            return above
    return next((above.parent for above in (folder, folder.parent) if folded(above.name) == "sparse"), folder)


def read_listing(disk: Disk, path: Path, folder: Path) -> Listing:
    """Of the models at `path`, the one that poses the most photos."""
    listings = _listings(disk, path, folder)
    if not listings:
        raise _nothing_found(disk, path)
    best = max(listings, key=_photo_count)
    if not best.photos:
        raise refusal(best.source, "lists no photos. Compute the poses again, or choose another model.")
    if len(best.photos) > MAX_PHOTOS:
        raise refusal(
            best.source, f"lists {len(best.photos):,} photos, and nsss takes {MAX_PHOTOS:,}. Split the scene."
        )

    def described(listing: Listing) -> str:
        return f"{listing.source.relative_to(folder).as_posix()} ({_photo_count(listing):,} photos)"

    others = [described(listing) for listing in listings if listing is not best]
    message = f"using {described(best)}; to use another model, give its path"
    return replace(best, warnings=warn_of(others, "other-models", message) + best.warnings)


def lacks_cameras(disk: Disk, path: Path) -> bool:
    """Whether a folder shows no sign of camera files, whole or broken: in it, below it, or beside images/."""
    if _seems_posed(disk, path) or (
        folded(path.name).startswith("images") and _seems_posed(disk, path.parent)
    ):
        return False
    below = {*disk.readable_folders(path), *(file.parent for file in disk.files_under(path))}  # links too
    return not (_other_json_files(disk, path) or any(_seems_posed(disk, folder) for folder in below))


def _seems_posed(disk: Disk, folder: Path) -> bool:
    has_json = any(re.fullmatch(r"transforms.*\.json", folded(name)) for name in disk.files(folder))
    return bool(has_json or disk.folder(folder, "sparse") or model_files(disk, folder))


def _photo_count(listing: Listing) -> int:
    return len({entry.name for entry in listing.photos})


def _listings(disk: Disk, path: Path, folder: Path) -> list[Listing]:
    """Every model, in the order that settles ties: nerfstudio's colmap/ is raw material for its JSON file."""
    if path.is_file() and path.suffix.lower() == ".json":
        return [read_transforms(disk, {path: "train"})]
    if path.is_file():
        raise refusal(path, "expected a capture's folder or its JSON file. Give the folder, unpacked.")
    colmap = disk.folder(path, "colmap")
    photo_folders = [*disk.sized_folders(folder, "images"), folder]
    photo_folders += disk.sized_folders(colmap, "images") if colmap else []

    def models(*places: Path) -> list[Listing]:
        return [read_model(disk, place, photo_folders) for place in places if model_files(disk, place)]

    def sparse_folders(parent: Path) -> list[Path]:
        sparse = disk.folder(parent, "sparse")
        return [sparse, *disk.folders(sparse)] if sparse else []

    if path != folder and model_files(disk, path):
        return models(path)
    listings = models(*sparse_folders(path), path)
    listings += [read_transforms(disk, files) for files in _usual_json_files(disk, path)]
    if colmap:
        listings += models(*sparse_folders(colmap), colmap)
    return listings or [read_transforms(disk, {file: "train"}) for file in _other_json_files(disk, path)]


def _usual_json_files(disk: Disk, folder: Path) -> list[dict[Path, Role]]:
    train, test, val = (disk.file(folder, f"transforms_{part}.json") for part in ("train", "test", "val"))
    blender: list[tuple[Path | None, Role]] = [
        (train, "train"),
        (test, "test"),
        (val, "spare" if test else "test"),
    ]
    groups = [{path: role for path, role in blender if path}] if train else []
    if single := disk.file(folder, "transforms.json"):
        groups.append({single: "train"})
    return groups


def _other_json_files(disk: Disk, folder: Path) -> list[Path]:
    files = [folder / name for name in disk.files(folder) if name.lower().endswith(".json")]
    return [file for file in files if b'"transform_matrix"' in file.read_bytes()]


def _nothing_found(disk: Disk, path: Path) -> NsssError:
    inner = disk.readable_folders(path)
    nearby = [*inner, path.parent] if folded(path.name).startswith("images") else inner
    captures = [
        str(folder) for folder in nearby if disk.folder(folder, "sparse") or _usual_json_files(disk, folder)
    ]
    if captures:
        cure = f"Did you mean {first_few(captures)}?"
    elif any(is_photo(name) for folder in [path, *inner] for name in disk.files(folder)):
        cure = "The photos need poses: `nsss poses` finds them."
    else:
        cure = "Give the folder that holds the photos and their poses."
    return refusal(path, f"found no camera poses. Searched for {SEARCHED}. {cure}")
