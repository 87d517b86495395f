"""Choose the back end."""

import logging
from typing import Literal, TypeAlias, get_args

from nsss.autodiff.variant import Variant
from nsss.cuda import availability
from nsss.errors import NsssError
from nsss.stages.backend import Sharding

Device: TypeAlias = Literal["auto", "cpu", "cuda"]


def choose_device(device: str) -> Device:
    """Resolve "auto" to the GPU if it works. On a machine whose GPU does not, warn with the reason."""
    if device not in get_args(Device):
        raise NsssError(f"There is no device {device!r}. Choose auto, cpu or cuda.")
    if device == "cpu":
        return "cpu"
    reason = availability.why_unavailable()
    if reason is None:
        return "cuda"
    if device == "cuda":
        raise NsssError(f"--device cuda: {reason}. Use --device cpu to run without a GPU.")
    if availability.gpu_present():
        logging.getLogger(__name__).warning("Using the CPU, because %s.", reason)
    return "cpu"


def open_backend(device: str, variant: Variant | None = None) -> Sharding:
    variant = variant or Variant()
    # Each back end takes a while to import, and the CUDA one needs an extra.
    if choose_device(device) == "cuda":
        from nsss.cuda.backend import CudaBackend

        return CudaBackend(variant)
    from nsss.cpu.backend import CpuBackend

    return CpuBackend(variant)
