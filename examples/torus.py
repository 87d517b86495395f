"""One splat and one scoop make a ring, which takes five splats of its own colour.

Fits a torus seen along its axis with `nsss.render_vjp` and SciPy, and draws the results side by side:

    python examples/torus.py torus.png

The last picture uses two positive components too: a black one paints a hole, though a softer one.
"""

import sys

import numpy as np
from PIL import Image, ImageDraw
from scipy.optimize import minimize

import nsss
from nsss.parameters import SH_CONSTANT

SIZE, DISTANCE = 160, 4.0
RADIUS, THICKNESS = 0.6, 0.25
CAMERA = nsss.Camera(
    SIZE, SIZE, 1.6 * SIZE, 1.6 * SIZE, SIZE / 2, SIZE / 2, translation=np.array([0, 0, DISTANCE])
)
ORANGE = np.array([1.0, 0.6, 0.2])


def torus() -> np.ndarray:
    """Lit from the camera, so its brightness is its surface's cosine."""
    y, x = (np.mgrid[:SIZE, :SIZE] + 0.5 - SIZE / 2) * DISTANCE / CAMERA.fx
    across = (np.hypot(x, y) - RADIUS) / THICKNESS
    return np.sqrt(np.maximum(1 - across**2, 0))[..., None] * ORANGE


def mixture(
    means: np.ndarray, sizes: list[float], opacities: list[float], colours: list[np.ndarray]
) -> nsss.Mixture:
    """Round components of plain colours."""
    return nsss.Mixture(
        means=means,
        log_scales=np.log(np.outer(sizes, np.ones(3))),
        quaternions=np.tile([1.0, 0, 0, 0], (len(means), 1)),
        raw_opacities=np.arctanh(opacities),
        log_nus=np.full(len(means), 6.0),
        harmonics=(np.array(colours)[:, None] - 0.5) / SH_CONSTANT,
    )


def around_the_ring(count: int) -> nsss.Mixture:
    angles = 2 * np.pi * np.arange(count) / count + 0.3
    means = RADIUS * np.c_[np.cos(angles), np.sin(angles), np.zeros(count)]
    return mixture(means, [0.5 / count**0.5] * count, [0.7] * count, [ORANGE] * count)


def with_a_core(opacity: float, colour: np.ndarray) -> nsss.Mixture:
    """One wide splat, and a narrower component in front of it."""
    return mixture(np.array([[0, 0, 0], [0, 0, -0.3]]), [0.45, 0.33], [0.9, opacity], [3 * ORANGE, colour])


def fit(model: nsss.Mixture, target: np.ndarray) -> np.ndarray:
    """The picture of the best model whose opacities keep their signs."""
    arrays = list(model.arrays().values())
    ends = np.cumsum([array.size for array in arrays])

    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        for array, part in zip(arrays, np.split(numbers, ends[:-1]), strict=True):
            array.flat = part
        image, pullback = nsss.render_vjp(model, CAMERA)
        error = image - target
        gradients = pullback(2 * error).arrays().values()
        return np.sum(error**2), np.concatenate([array.ravel() for array in gradients], dtype=float)

    bounds = [(None, None)] * ends[-1]
    bounds[ends[2] : ends[3]] = [(0.01, 3) if raw > 0 else (-3, -0.01) for raw in model.raw_opacities]
    first = np.concatenate([array.ravel() for array in arrays])
    loss(minimize(loss, first, jac=True, bounds=bounds, options={"maxiter": 300}).x)
    return nsss.render(model, CAMERA).clip(0, 1)


def main(path: str) -> None:
    target = torus()
    pictures = {"the torus": target}
    starts = {
        "splat + scoop": with_a_core(-0.5, 9 * ORANGE),
        "2 splats": around_the_ring(2),
        "3 splats": around_the_ring(3),
        "5 splats": around_the_ring(5),
        "splat + black splat": with_a_core(0.9, 0 * ORANGE),
    }
    for name, start in starts.items():
        image = fit(start, target)
        pictures[f"{name}: {-10 * np.log10(np.mean((image - target) ** 2)):.1f} dB"] = image
    sheet = Image.fromarray(np.rint(255 * np.hstack(list(pictures.values()))).astype(np.uint8))
    for place, caption in enumerate(pictures):
        ImageDraw.Draw(sheet).text(((place + 0.5) * SIZE, SIZE - 4), caption, anchor="ms", font_size=11)
        print(caption)
    sheet.save(path)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "torus.png")
