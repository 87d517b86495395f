"""LPIPS's weights. VGG16's are fetched once or read from a folder, and checked. The rest come with nsss."""

import hashlib
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nsss.errors import NsssError
from nsss.extras import require

VGG_MODEL, VGG_FILE = "timm/vgg16.tv_in1k", "model.safetensors"
VGG_REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
VGG_STAGES = [(0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)]  # each convolution's number there
VGG_SHA256 = "40acdda7c6b05249f81637b2571671ce938507c5f986db17af374cf62a2f42a6"  # of those tensors alone
LINEAR_FILE = Path(__file__).with_name("lpips_linear.txt")

CURE = (
    f"On a machine with a network, run `hf download {VGG_MODEL} {VGG_FILE} --local-dir DIR`. "
    "Then give that folder with --lpips-weights."
)

logger = logging.getLogger(__name__)


class Stage(NamedTuple):
    """The layers between two poolings."""

    convolutions: list[tuple[np.ndarray, np.ndarray]]  # each weight, (outputs, inputs, 3, 3), and bias
    linear: np.ndarray  # how much each channel of the last one counts


def load_weights(folder: Path | None) -> list[Stage]:
    require("lpips", "LPIPS")
    path = folder / VGG_FILE if folder else _fetch_vgg()
    if not path.is_file():
        raise NsssError(f"{path} is missing, and LPIPS needs it. {CURE}")
    stages = _read_vgg(path)
    ends = np.cumsum([len(layers[-1][1]) for layers in stages])
    linear = np.split(np.loadtxt(LINEAR_FILE, np.float32).ravel(), ends[:-1])
    return list(map(Stage, stages, linear))


def _fetch_vgg() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(VGG_MODEL, VGG_FILE, revision=VGG_REVISION), str):
        return Path(cached)
    logger.info("Fetching %s (553 MB) for LPIPS, once.", VGG_MODEL)
    try:
        return Path(hf_hub_download(VGG_MODEL, VGG_FILE, revision=VGG_REVISION))
    except Exception as error:  # its transports share no kind of error
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise NsssError(f"{VGG_MODEL} could not be fetched for LPIPS ({cause}). {CURE}") from error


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
