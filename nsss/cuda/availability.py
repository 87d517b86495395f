"""Whether the GPU can be used and, if not, what to do about it."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from nsss.cuda import runtime

OLDEST_CUDA = 12
PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"


def gpu_present() -> bool:
    """Whether the machine has an NVIDIA GPU, usable or not."""
    driver = runtime.find_driver()
    if driver is not None:
        return driver.status != runtime.NO_DEVICE and driver.cuda_version > (0, 0)
    return any(
        vendor.read_text().strip() == NVIDIA_VENDOR
        and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


@cache
def why_unavailable() -> str | None:
    """None when a kernel has just been compiled and run on the GPU. Otherwise the cause and its cure."""
    driver = runtime.find_driver()
    if not gpu_present():
        hidden = " (if there is one, check CUDA_VISIBLE_DEVICES)" if driver else ""
        return f"no NVIDIA GPU was found{hidden}"
    if driver is None:
        return "there is an NVIDIA GPU but no driver: install one, or in a container pass it in (--gpus all)"
    major, minor = driver.cuda_version
    if major < OLDEST_CUDA:
        return f"the NVIDIA driver supports only CUDA {major}.{minor}: update it to 525 or later"
    if driver.status != runtime.SUCCESS:
        return f"the NVIDIA driver does not start (CUDA error {driver.status}): see what nvidia-smi says"
    install = f'run pip install ".[cuda{min(major, 13)}]" in the checkout of nsss'
    if not (find_spec("cupy") and find_spec("numba_cuda")):
        return f"the GPU extra is not installed: {install}"
    try:
        return _why_kernels_fail()
    except MemoryError:
        return "the GPU's memory is full: close the other programs that nvidia-smi lists"
    except runtime.ToolkitError as error:
        return f"{error}: in a fresh environment, {install}"
    except Exception as error:  # a mismatched toolkit can fail anywhere in CuPy, Numba or NVIDIA's libraries
        cause = " ".join(str(error).split())[:300]
        return (
            f"the GPU packages do not work with this driver, which supports CUDA {major}.{minor} "
            f"({type(error).__name__}: {cause}): in a fresh environment, {install}"
        )


def _why_kernels_fail() -> str | None:
    gpu = runtime.gpu()
    if gpu.architecture < runtime.OLDEST_ARCHITECTURE:
        return f"the {gpu.name} is too old: nsss needs a GeForce 16 or 20 series card, a T4, or later"

    from nsss.cuda.scan import scan_rows

    ones = gpu.xp.ones(2, "int32") * 1  # CuPy compiles its own kernels, with other libraries than Numba's
    total = gpu.xp.zeros(1, "int32")
    scan_rows.launch(1, ones, 2, total)
    return None if total.get()[0] == 2 else f"a test kernel gave a wrong result on the {gpu.name}"
