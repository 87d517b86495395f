"""Small views of the built-in sample, as photos and as video."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from nsss.sample.photograph import finest_detail, orbit, photograph
from nsss.sample.scene import Scene

VIEWS, SIZE = 8, (240, 180)


@cache
def views():
    """The true cameras along an arc, and their photos."""
    cameras = orbit(64, *SIZE)[:VIEWS]
    with ThreadPoolExecutor(1) as pool:
        scene = Scene.build(finest_detail(cameras[0]), pool)
    return cameras, [photograph(scene, camera) for camera in cameras]


def write_photos(folder, count=VIEWS):
    folder.mkdir(parents=True, exist_ok=True)
    for number, photo in enumerate(views()[1][:count]):
        Image.fromarray(photo).save(folder / f"{number}.png")
    return folder


def texture(seed, size=SIZE):
    """A picture with plenty of features, and nothing in common with that of another seed."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(*size[::-1], 3)), (2, 2, 0))
    return (128 + 50 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def write_video(path, frames, *, codec="libx264", pixels="yuv420p", times=None, prepare=lambda _: None):
    """`frames` are arrays or PyAV's own, and `times` are in milliseconds."""
    frames = [av.VideoFrame.from_ndarray(f) if isinstance(f, np.ndarray) else f for f in frames]
    with av.open(str(path), "w") as container:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = container.add_stream(codec, 25, {"crf": "10", "preset": "ultrafast", **quiet})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = frames[0].width, frames[0].height, pixels
        encoder.time_base = Fraction(1, 1000)
        prepare(stream)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = times[number] if times else 40 * number, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def pose_errors(found, true):
    """Once aligned: the worst angle in degrees, and the worst distance as a share of the cameras' spread."""
    turn = Rotation.from_matrix([t.rotation.T @ f.rotation for f, t in zip(found, true, strict=True)])
    ours, theirs = (np.array([camera.centre for camera in cameras]) for cameras in (found, true))
    ours, theirs = ((centres - centres.mean(axis=0)) for centres in (turn.mean().apply(ours), theirs))
    distances = np.linalg.norm(ours * np.linalg.norm(theirs) / np.linalg.norm(ours) - theirs, axis=1)
    return np.degrees((turn * turn.mean().inv()).magnitude().max()), distances.max() / np.ptp(
        theirs, axis=0
    ).max()
