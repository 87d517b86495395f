"""Optional features, whose packages come with an extra."""

from importlib.util import find_spec

from nsss.errors import NsssError

MODULES = {
    "heic": ["pillow_heif"],
    "lpips": ["huggingface_hub", "safetensors", "threadpoolctl"],
    "mpi": ["mpi4py"],
    "video": ["av"],
    "viewer": ["viser"],
}


def is_installed(extra: str) -> bool:
    return all(map(find_spec, MODULES[extra]))


def require(extra: str, purpose: str) -> None:
    """Refuse, naming the extra, unless its packages are there. Call it before importing them."""
    if not is_installed(extra):
        raise NsssError(
            f'{purpose} needs the {extra} extra. In the nsss folder, run: pip install ".[{extra}]"'
        )
