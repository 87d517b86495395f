"""Small views of the built-in sample, as photos and as video."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.capture.pixels import colour
from nsss.sample.diorama import Diorama
from nsss.sample.photograph import finest_detail, orbit, photograph

VIEWS, SIZE = 8, (240, 180)


@cache
def views():
    """The true cameras along an arc, and their photos."""
    cameras = orbit(64, *SIZE)[:VIEWS]
    with ThreadPoolExecutor(1) as pool:
        diorama = Diorama.build(finest_detail(cameras[0]), pool)
    return cameras, [photograph(diorama, camera) for camera in cameras]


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


def hdr_signal(srgb, transfer):
    """A colour in BT.2020, from 0 to 1, by the standards' own formulas."""
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * (to_bt2020 @ ((srgb / 255 + 0.055) / 1.055) ** 2.4)
    if transfer == colour.PQ:
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = (nits / 1000) ** (1 / 1.2)
        bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    return signal


def corridor(eye, rays):
    """What rays show of a tunnel along z, 3 wide and 2.4 high, whose sides bear different patterns."""
    reach = (np.sign(rays[..., :2] + 1e-12) * [1.5, 1.2] - eye[:2]) / (rays[..., :2] + 1e-12)
    hit = eye + rays * reach.min(axis=-1, keepdims=True).clip(max=40)
    places = [np.arctan2(hit[..., 1], hit[..., 0]) * 50, hit[..., 2] * 14]
    walls = texture(7, (500, 314)).astype(float)
    colours = [map_coordinates(walls[..., c], places, order=1, mode="grid-wrap") for c in range(3)]
    return np.stack(colours, axis=-1).astype(np.uint8)


def walk(count, step=0.3):
    """The true cameras of a walk down the corridor, looking ahead and swaying a little, and their photos."""
    random, cameras, photos = np.random.default_rng(0), [], []
    y, x = np.indices(2 * np.array(SIZE[::-1])) / 2 + 0.25
    rays = np.stack([(x - SIZE[0] / 2) / 200, (y - SIZE[1] / 2) / 200, np.ones_like(x)], axis=-1)
    for number in range(count):
        eye = np.array([*random.normal(0, 0.01, 2), step * number])
        rotation = Rotation.from_rotvec(random.normal(0, 0.02, 3)).as_matrix()
        cameras.append(Camera(*SIZE, 200, 200, SIZE[0] / 2, SIZE[1] / 2, rotation, -rotation @ eye))
        photos.append(np.asarray(Image.fromarray(corridor(eye, rays @ rotation)).reduce(2)))
    return cameras, photos
