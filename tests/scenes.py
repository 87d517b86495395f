"""Small models, cameras and photos, each the same every time."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.model import Mixture
from nsss.parameters import MAX_NU, SH_CONSTANT, RenderSettings
from nsss.photo import Photo


def tilted_camera(width: int = 53, height: int = 37) -> Camera:
    """Nothing about it is special: off centre, fx ≠ fy, and turned about every axis."""
    focal = max(width, height)
    rotation = Rotation.from_rotvec([0.4, -0.7, 0.3]).as_matrix()
    translation = np.array([0.3, -0.2, 1.1])
    return Camera(width, height, 0.9 * focal, 1.2 * focal, 0.41 * width, 0.58 * height, rotation, translation)


def points_at(camera: Camera, pixels: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The world points that the camera sees at these pixels and depths."""
    rays = np.column_stack([(pixels - np.array([camera.cx, camera.cy])) / (camera.fx, camera.fy), depths**0])
    return (rays * depths[:, None] - camera.translation) @ camera.rotation


def random_model(
    camera: Camera,
    count: int = 60,
    *,
    seed: int = 0,
    sh_degree: int = 3,
    sizes: tuple = (0.8, 5.0),
    opacities: tuple = (-0.5, 0.95),
    nus: tuple = (1.0, MAX_NU),
    overhang: float = 0.1,
    **settings,
) -> Mixture:
    """Components strewn over the picture, and `overhang` of its size beyond. Sizes are in pixels."""
    rng = np.random.default_rng(seed)
    pixels = rng.uniform(-overhang, 1 + overhang, (count, 2)) * (camera.width, camera.height)
    depths = rng.uniform(2, 6, count)
    harmonics = rng.normal(0, 0.1, (count, (sh_degree + 1) ** 2, 3))
    harmonics[:, 0] = rng.uniform(-0.55, 0.45, (count, 3)) / SH_CONSTANT  # a few colours are clamped at zero
    arrays = {
        "means": points_at(camera, pixels, depths),
        "log_scales": rng.uniform(*np.log(sizes), (count, 3)) + np.log(depths / camera.fx)[:, None],
        "quaternions": rng.normal(size=(count, 4)),
        "raw_opacities": np.arctanh(rng.uniform(*opacities, count)),
        "log_nus": rng.uniform(*np.log(nus), count),
        "harmonics": harmonics,
    }
    arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
    return Mixture(**arrays, settings=RenderSettings(**settings))


def subset(model: Mixture, rows) -> Mixture:
    return replace(model, **{name: array[rows] for name, array in model.arrays().items()})


def random_photo(camera: Camera, *, seed: int = 0, masked: bool = False, translucent: bool = False) -> Photo:
    """Waves with grain. The mask has a hole and specks; the alpha runs from 0 to 255."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[: camera.height, : camera.width]
    waves = np.sin(x[..., None] * rng.uniform(0.1, 0.6, 3) + y[..., None] * rng.uniform(0.1, 0.6, 3))
    colour = 128 + 90 * waves + rng.uniform(-30, 30, waves.shape)
    alpha = mask = None
    if translucent:
        alpha = (128 + 200 * np.sin(0.3 * x + 0.2 * y)).clip(0, 255).astype(np.uint8)
        colour = colour * alpha[..., None] / 255
    if masked:
        mask = rng.random(x.shape) > 0.05
        mask[camera.height // 4 : camera.height // 2, : camera.width // 2] = False
    return Photo.of(colour.astype(np.uint8), alpha, mask)


def converted(model: Mixture, dtype: type) -> Mixture:
    return replace(model, **{name: array.astype(dtype) for name, array in model.arrays().items()})
