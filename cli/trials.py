"""A moment's use of each extra, for `nsss check`. None needs the network or leaves a file."""

import io
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from importlib import import_module, metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nsss import extras

RED, GREEN = (np.full((64, 64, 3), colour, np.uint8) for colour in [(200, 40, 40), (40, 200, 40)])
CODEC_ERROR = 8  # of 255, in a flat colour
# Starting MPI may wait for a launcher's other processes, or abort this one.
LOAD_MPI = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])"


class Trial(NamedTuple):
    extra: str
    versions: dict[str, str]
    passed: bool | None  # None if it could not be tried
    outcome: str


class _UntriedError(Exception):
    """What is missing is the user's choice, and no fault."""


def try_extra(extra: str, device: str) -> Trial:
    if not extras.is_installed(extra):
        return Trial(extra, {}, None, "not installed")
    versions = {}
    try:
        versions = {module: metadata.version(module) for module in extras.MODULES[extra]}
        return Trial(extra, versions, True, TRIALS[extra](device))
    except _UntriedError as reason:
        return Trial(extra, versions, None, str(reason))
    except Exception as error:  # a library that does not fit can fail in any way
        return Trial(extra, versions, False, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


def _heic(device: str) -> str:
    import pillow_heif

    file = io.BytesIO()
    pillow_heif.encode("RGB", RED.shape[1::-1], RED.tobytes(), file)
    np.testing.assert_allclose(np.asarray(pillow_heif.open_heif(file), float), RED, atol=CODEC_ERROR)
    return "wrote and read a photo"


def _lpips(device: str) -> str:
    """Through a layer that changes nothing, red and green are unit vectors at a squared distance of 2."""
    from nsss.devices import open_backend
    from nsss.evaluate.lpips import INPUT_RANGES, Lpips
    from nsss.evaluate.lpips_weights import Stage
    from nsss.photo import Photo

    for module in "huggingface_hub.file_download", "safetensors.numpy":
        import_module(module)
    identity, ones = np.zeros((3, 3, 3, 3), np.float32), np.ones(3, np.float32)
    identity[..., 1, 1] = np.eye(3)
    lpips = Lpips([Stage([(identity, 0 * ones)], ones)], INPUT_RANGES["standard"], open_backend(device).xp)
    distances: list[float] = []
    with lpips.measuring(1, distances) as measure:
        measure(RED, Photo.of(GREEN))
    np.testing.assert_allclose(distances, [2], atol=1e-3)
    return f"scored a pair on {device}, with made-up weights"


def _mpi(device: str) -> str:
    result = subprocess.run([sys.executable, "-P", "-c", LOAD_MPI], capture_output=True, text=True)
    if "cannot load MPI library" in result.stderr:
        raise _UntriedError("no MPI library was found. For ranks, load your cluster's, or pip install mpich")
    if result.returncode:
        raise RuntimeError(result.stderr.strip().rpartition("\n")[2])
    return f"loaded {result.stdout.strip()}"


def _video(device: str) -> str:
    from nsss.files.video import open_video, writing_video

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.mp4")
        with writing_video(path, *RED.shape[1::-1], fps=30) as add:
            add(RED)
            add(GREEN)
        with open_video(path) as video:
            frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    np.testing.assert_allclose(np.array(frames, float), [RED, GREEN], atol=CODEC_ERROR)
    return "wrote and read two frames"


def _viewer(device: str) -> str:
    from nsss.viewer.server import listen, serving

    with (
        listen("127.0.0.1", 0) as listener,
        serving(listener),
        closing(HTTPConnection("127.0.0.1", listener.getsockname()[1], timeout=30)) as connection,
    ):
        connection.request("GET", "/")
        if b"</html>" not in connection.getresponse().read():
            raise RuntimeError("the viewer's page did not arrive")
    return "served its page"


TRIALS: dict[str, Callable[[str], str]] = {
    "heic": _heic,
    "lpips": _lpips,
    "mpi": _mpi,
    "video": _video,
    "viewer": _viewer,
}
