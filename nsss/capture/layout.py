"""Which files in a folder are the capture's cameras."""

import re
from dataclasses import replace
from pathlib import Path

from nsss.capture.disk import IMAGE_FOLDER, Disk, folded, is_photo
from nsss.capture.foreign import find_foreign_poses
from nsss.capture.formats.colmap import model_files, read_model
from nsss.capture.formats.transforms import read_transforms
from nsss.capture.listing import Listing, Role
from nsss.capture.mistaken import DATABASE, mistaken_for_capture, trainer_of
from nsss.capture.wording import first_few, refusal, warn_of
from nsss.errors import NsssError
from nsss.limits import MAX_PHOTOS

SEARCHED = (
    "cameras and images (.bin or .txt) in the folder itself, sparse, sparse/*, colmap, colmap/sparse, "
    "colmap/sparse/* and dense; transforms_train.json; transforms.json; any other JSON file with frames"
)
MODEL_FILE = re.compile(r"(cameras|images|points3d|rigs|frames)\.(bin|txt|ply)|project\.ini|database\.db")


def capture_folder(disk: Disk, path: Path) -> Path:
    """The folder that holds the whole capture, given it or a part of it."""
    folder = path if path.is_dir() and not _is_photo_folder(disk, path) else path.parent
    holds_models = folded(folder.name) in ("sparse", "colmap", "distorted") and any(
        model_files(disk, inner) for inner in _sparse_folders(disk, folder)
    )
    if not (holds_models or model_files(disk, folder)) or _usual_json_files(disk, folder):
        return folder
    for above in (folder, *folder.parents[:3]):
        is_sparse = "sparse" in (folded(above.name), folded(above.parent.name))
        if disk.image_folders(above) or (not is_sparse and any(map(is_photo, disk.files(above)))):
            return above
        if folded(above.name) == "distorted":
            return above.parent
    return next((above.parent for above in (folder, folder.parent) if folded(above.name) == "sparse"), folder)


def read_listing(disk: Disk, path: Path, folder: Path) -> Listing:
    """Of the models at `path`, the one that poses the most photos."""
    if _is_photo_folder(disk, path):
        listing = read_listing(disk, folder, folder)
        return listing if folded(path.name) == "images" else replace(listing, photo_folders=[path])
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
    """Whether a folder shows no sign of camera files, whole or broken: in it, below it, or beside images/.

    What `read_capture` would name as something else, such as a trainer's output, does not lack them either.
    """
    if _seems_posed(disk, path) or (
        folded(path.name).startswith("images") and _seems_posed(disk, path.parent)
    ):
        return False
    below = {*disk.readable_folders(path), *(file.parent for file in disk.files_under(path))}  # links too
    if _other_json_files(disk, path) or any(_seems_posed(disk, folder) for folder in below):
        return False
    return mistaken_for_capture(disk, path) is None


def _seems_posed(disk: Disk, folder: Path) -> bool:
    has_json = any(re.fullmatch(r"transforms.*\.json", folded(name)) for name in disk.files(folder))
    return bool(has_json or disk.folder(folder, "sparse") or model_files(disk, folder))


def _is_photo_folder(disk: Disk, path: Path) -> bool:
    """Whether this is the images/ of the capture above it."""
    if not (IMAGE_FOLDER.fullmatch(folded(path.name)) and path.is_dir()) or _seems_posed(disk, path):
        return False
    above = path.parent
    return _seems_posed(disk, above) or bool(disk.folder(above, "colmap/sparse"))


def _photo_count(listing: Listing) -> int:
    return len({entry.name for entry in listing.photos})


def _listings(disk: Disk, path: Path, folder: Path) -> list[Listing]:
    """Every model, in the order that settles ties: nerfstudio's colmap/ is raw material for its JSON file."""
    if not path.is_dir():
        if path.suffix.lower() == ".json":
            return [read_transforms(disk, {path: "train"})]
        return _listings(disk, path.parent, folder) if MODEL_FILE.fullmatch(folded(path.name)) else []
    colmap = disk.folder(path, "colmap")
    photo_folders = [*disk.image_folders(folder), folder]
    photo_folders += disk.image_folders(colmap) if colmap else []

    def models(*places: Path) -> list[Listing]:
        # 3DGS's convert.py poses input/ in distorted/, and then fills images/ with undistorted copies.
        taken = disk.folder(folder, "input")
        return [
            read_model(
                disk, place, [taken] if taken and folder / "distorted" in place.parents else photo_folders
            )
            for place in places
            if model_files(disk, place)
        ]

    if path != folder and model_files(disk, path):
        return models(path)
    listings = models(*_sparse_folders(disk, path), path)
    has_photos = len(photo_folders) > 1 or any(map(is_photo, disk.files(folder)))
    if not (listings and has_photos) and (undistorted := _undistorted_models(disk, path)):
        listings = undistorted
    listings += [read_transforms(disk, files) for files in _usual_json_files(disk, path)]
    if colmap:
        listings += models(*_sparse_folders(disk, colmap), colmap)
    listings = listings or [read_transforms(disk, {file: "train"}) for file in _other_json_files(disk, path)]
    distorted = disk.folder(path, "distorted")
    return listings or (models(*_sparse_folders(disk, distorted)) if distorted else [])


def _sparse_folders(disk: Disk, parent: Path) -> list[Path]:
    sparse = parent if folded(parent.name) == "sparse" else None
    sparse = disk.folder(parent, "sparse") or sparse
    return [folder for folder in [sparse, *disk.folders(sparse)] if folder != parent] if sparse else []


def _undistorted_models(disk: Disk, workspace: Path) -> list[Listing]:
    """Those in a COLMAP workspace's dense/ or dense/N, each of which has photos and masks of its own."""
    dense = disk.folder(workspace, "dense") or disk.folder(workspace, "undistorted")
    return [
        replace(read_model(disk, place, photo_folders), mask_home=home)
        for home in ([dense, *disk.readable_folders(dense)] if dense else [])
        if (photo_folders := disk.image_folders(home))
        for place in _sparse_folders(disk, home)
        if model_files(disk, place)
    ]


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
    return [file for file in files if file.exists() and b'"transform_matrix"' in file.read_bytes()]


def _nothing_found(disk: Disk, path: Path) -> NsssError:
    mistaken, foreign = mistaken_for_capture(disk, path), find_foreign_poses(disk, path)
    if foreign:
        return foreign.refusal()
    if not path.is_dir():
        return mistaken or refusal(
            path,
            "expected a capture's folder or its JSON file. "
            "For a video, or a folder of photos, `nsss poses` makes a capture.",
        )
    inner = disk.readable_folders(path)
    nearby = [*inner, path.parent] if folded(path.name).startswith("images") else inner
    captures = [
        str(folder) for folder in nearby if disk.folder(folder, "sparse") or _usual_json_files(disk, folder)
    ]
    if mistaken and (trainer_of(path) or not captures):
        return mistaken
    if captures:
        cure = f"Did you mean {first_few(captures)}?"
    elif database := disk.file(path, "database.db"):
        return refusal(database, DATABASE)
    elif any(is_photo(name) for folder in [path, *inner] for name in disk.files(folder)):
        cure = "The photos need poses: `nsss poses` finds them."
    else:
        cure = "Give the folder that holds the photos and their poses."
    return refusal(path, f"found no camera poses. Searched for {SEARCHED}. {cure}")
