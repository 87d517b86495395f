"""A photo's SIFT features. All photos are brought to one size, so one set of thresholds suits them."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap
from PIL import Image

from nsss.capture.pictures import as_colour, opened, read_ignored
from nsss.poses.still import Still

WORKING_PIXELS = 1_000_000
MAX_ENLARGEMENT = 2.0  # SIFT's usual first step, which finds the finest features of a small photo
MAX_FEATURES = 3_000
SIFT = {"first_octave": 0, "num_octaves": 5, "peak_threshold": 0.004}


@dataclass(frozen=True)
class Features:
    positions: np.ndarray  # (n, 2) float64, in the photo's pixels times its working scale
    descriptors: np.ndarray  # (n, 128) uint8
    colours: np.ndarray  # (n, 3) uint8


def working_scale(still: Still) -> float:
    return min(math.sqrt(WORKING_PIXELS / (still.width * still.height)), MAX_ENLARGEMENT)


def find_features(capture: Path, still: Still) -> Features:
    exact_size = working_scale(still) * np.array([still.width, still.height])
    width, height = np.ceil(exact_size).astype(int).tolist()
    with opened(capture / "images" / still.name) as image:
        _, box = image.draft(None, (width, height)) or (None, None)
        colour = as_colour(image).resize((width, height), Image.Resampling.BICUBIC, box)
    colour = Image.merge("RGB", colour.split()[:3])  # what is transparent is now black

    positions, descriptors = _sift(colour.convert("L"), capture)
    shares = positions / (width, height)

    kept = np.arange(len(shares))
    if still.mask:
        kept = kept[~_at(read_ignored(capture / "masks" / still.mask, None), shares)]
    kept = kept[-MAX_FEATURES:]  # the largest, which come last, are the likeliest to be seen again
    return Features(shares[kept] * exact_size, descriptors[kept], _at(np.asarray(colour), shares[kept]))


def _sift(grey: Image.Image, scratch: Path) -> tuple[np.ndarray, np.ndarray]:
    """Positions and descriptors, by way of files: pycolmap's extractor for arrays holds the GIL."""
    with tempfile.TemporaryDirectory(dir=scratch) as made:
        folder = scratch / Path(made).name
        grey.save(folder / "photo.pgm")
        options = pycolmap.FeatureExtractionOptions(sift=SIFT, num_threads=1)
        pycolmap.extract_features(
            folder / "features.db",
            folder,
            ["photo.pgm"],
            extraction_options=options,
            device=pycolmap.Device.cpu,
        )
        with pycolmap.Database.open(folder / "features.db") as database:
            return database.read_keypoints(1)[:, :2].astype(float), np.array(
                database.read_descriptors(1).data
            )


def _at(picture: np.ndarray, shares: np.ndarray) -> np.ndarray:
    size = np.array(picture.shape[1::-1])
    x, y = np.minimum(shares * size, size - 1).astype(int).T
    return picture[y, x]
