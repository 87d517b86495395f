"""LPIPS's weights: fetched once into the user's cache, or read from a folder, and checked either way."""

import hashlib
import logging
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nsss.errors import NsssError
from nsss.extras import require
from nsss.files.atomic import replacing

VGG_MODEL, VGG_FILE = "timm/vgg16.tv_in1k", "model.safetensors"
VGG_STAGES = [(0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)]  # each convolution's number there
VGG_SHA256 = "40acdda7c6b05249f81637b2571671ce938507c5f986db17af374cf62a2f42a6"  # of those tensors alone

PIP_DOWNLOAD = ["download", "--no-deps", "--only-binary=:all:", "lpips==0.1.4"]
WHEEL = "lpips-0.1.4-py3-none-any.whl"
WHEEL_SHA256 = "fd537af5828b69d2e6ffc0a397bd506dbc28ca183543617690844c08e102ec5e"
# The file is a pickle, but the hash fixes where its numbers lie, so it need never be run.
LINEAR_FILE, LINEAR_OFFSETS = "lpips/weights/v0.1/vgg.pth", [6001, 5481, 6265, 3425, 1369]

CURE = (
    f"On a machine with a network, run `hf download {VGG_MODEL} {VGG_FILE} --local-dir DIR` and "
    f"`pip {' '.join(PIP_DOWNLOAD)} --dest DIR`. Then give that folder with --lpips-weights."
)

logger = logging.getLogger(__name__)


class Stage(NamedTuple):
    """The layers between two poolings."""

    convolutions: list[tuple[np.ndarray, np.ndarray]]  # each weight, (outputs, inputs, 3, 3), and bias
    linear: np.ndarray  # how much each channel of the last one counts


def load_weights(folder: Path | None) -> list[Stage]:
    require("lpips", "LPIPS")
    wheel, vgg = (folder / WHEEL, folder / VGG_FILE) if folder else (_fetch_wheel(), _fetch_vgg())
    for path in wheel, vgg:
        if not path.is_file():
            raise NsssError(f"{path} is missing, and LPIPS needs it. {CURE}")
    linear = _read_linear(wheel)
    return [
        Stage(layers, np.frombuffer(linear, "<f4", len(layers[-1][1]), offset).copy())
        for layers, offset in zip(_read_vgg(vgg), LINEAR_OFFSETS, strict=True)
    ]


def _fetch_wheel() -> Path:
    """pip knows the user's index, proxy and certificates. The wheel is only read, never installed."""
    from huggingface_hub import cached_assets_path

    path = cached_assets_path("nsss", "lpips") / WHEEL
    if not path.exists():
        logger.info("Fetching LPIPS's linear weights (54 kB) into %s, once.", path.parent)
        with tempfile.TemporaryDirectory() as folder:
            # -P keeps a pip.py in the working folder from being run.
            line = [sys.executable, "-P", "-m", "pip", *PIP_DOWNLOAD, "--no-input", "--dest", folder]
            result = subprocess.run(line, capture_output=True, text=True, errors="replace")
            if result.returncode:
                cause = result.stderr.strip().rpartition("\n")[2]
                raise NsssError(f"pip could not fetch LPIPS's linear weights ({cause}). {CURE}")
            with replacing(path) as file:
                file.write(Path(folder, WHEEL).read_bytes())
    return path


def _fetch_vgg() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(VGG_MODEL, VGG_FILE), str):
        return Path(cached)
    logger.info("Fetching %s (553 MB) for LPIPS, once.", VGG_MODEL)
    try:
        return Path(hf_hub_download(VGG_MODEL, VGG_FILE))
    except Exception as error:  # its transports share no kind of error
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise NsssError(f"{VGG_MODEL} could not be fetched for LPIPS ({cause}). {CURE}") from error


def _read_linear(wheel: Path) -> bytes:
    with wheel.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != WHEEL_SHA256:
            raise _damaged(wheel)
        return zipfile.ZipFile(file).read(LINEAR_FILE)


def _read_vgg(path: Path) -> list[list[tuple[np.ndarray, np.ndarray]]]:
    from safetensors import SafetensorError, safe_open

    digest = hashlib.sha256()

    def tensor(number: int, name: str) -> np.ndarray:
        array = file.get_tensor(f"features.{number}.{name}")
        digest.update(array.data)
        return array

    try:
        with safe_open(path, "np") as file:
            stages = [[(tensor(n, "weight"), tensor(n, "bias")) for n in numbers] for numbers in VGG_STAGES]
    except (SafetensorError, TypeError):  # the second for a type that NumPy lacks
        raise _damaged(path) from None
    if digest.hexdigest() != VGG_SHA256:
        raise _damaged(path)
    return stages


def _damaged(path: Path) -> NsssError:
    return NsssError(
        f"{path.resolve()} does not hold LPIPS's weights: it is damaged, or is another file. "
        "Delete it, and fetch it again."
    )
