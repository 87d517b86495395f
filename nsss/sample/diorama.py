"""The lit scene. Shadows do not depend on the viewer, so they are traced once and shared by every photo."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, zoom

from nsss.arrays import unit
from nsss.sample.ground import RADIUS, ground_axis, ground_paint
from nsss.sample.lattice import Lattice, interpolate
from nsss.sample.toys import Paint, toys


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


UP = np.array([0, 0, 1], np.float32)
SUN = unit(np.array([-0.3, -0.52, 0.8], np.float32))
SUN_SIZE = 0.06  # radians; it sets how soft the shadows are
SUN_LIGHT = np.array([1.2, 1.06, 0.85], np.float32)
SKY_LIGHT = np.array([0.46, 0.52, 0.64], np.float32)
GROUND_LIGHT = np.array([0.3, 0.33, 0.2], np.float32)  # what the rug throws back up
# Directions of soft lamps that show only in the varnish.
LAMPS = unit(np.array([[-0.6, 0.65, 0.45], [0.85, 0.35, 0.4], [0.5, -0.75, 0.5]], np.float32))
SKIN = 2.0  # cells: every corner of a cell that a surface crosses is nearer to it than this


@dataclass(frozen=True, eq=False)
class Diorama:
    lattice: Lattice
    skin_rows: np.ndarray  # for each lattice point near a surface, its row of `skin`
    skin: np.ndarray  # (n, 8): matt radiance, the normal, and gloss × the shares of sun and sky in view
    ground_rows: np.ndarray  # (texels, texels, 2): each texel's row of `ground`, as a lattice one cell thick
    ground: np.ndarray  # (texels², 3) radiance

    @classmethod
    def build(cls, cell: float, pool: Executor) -> "Diorama":
        """`cell` is the size of the finest detail."""
        parts = toys()
        lattice = Lattice.of(parts, cell)
        paints = np.array([paint or Paint(0, 0, 0, 0) for _, paint in parts], np.float32)
        skin = pool.submit(_lit_skin, lattice, paints)
        texels = 2 * int(RADIUS / cell)
        ground = ground_paint(texels) * _ground_light(lattice, texels)
        ground_rows = np.arange(texels**2, dtype=np.uint32).reshape(texels, texels, 1).repeat(2, axis=2)
        return cls(lattice, *skin.result(), ground_rows, ground.reshape(-1, 3))

    def depths(self, origin: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance along each ray to the first surface, and whether that is a toy."""
        to_toy = self.lattice.depths(origin, directions)
        to_ground = origin[2] / np.maximum(-directions[:, 2], 1e-6)
        return np.minimum(to_toy, to_ground), to_toy < to_ground

    def radiance(self, origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The (n, 3) linear light that reaches a point from (n, 3) unit directions."""
        depths, on_toy = self.depths(origin, directions)
        texels = np.zeros_like(directions)
        last = len(self.ground_rows) - 1
        for axis in range(2):  # the texture's rim is black, so clamping to it gives the background too
            place = (origin[axis] + RADIUS + depths * directions[:, axis]) * (last / (2 * RADIUS))
            texels[:, axis] = place.clip(0, last - 1)
        light = interpolate(self.ground_rows, self.ground, texels)
        hits = np.flatnonzero(on_toy)
        directions = directions.take(hits, axis=0)
        cells = self.lattice.in_cells(origin + depths[hits, None] * directions)
        skin = interpolate(self.skin_rows, self.skin, cells)
        light[hits] = skin[:, :3] + _gloss(directions, unit(skin[:, 3:6]), skin[:, 6], skin[:, 7])[:, None]
        return light


def _gloss(directions: np.ndarray, normals: np.ndarray, sun: np.ndarray, sky: np.ndarray) -> np.ndarray:
    """White light mirrored by varnish: the sun, a few lamps, and the sky at grazing angles."""
    facing = -dot(directions, normals)
    mirrored = directions + 2 * facing[:, None] * normals
    fresnel = 0.025 + 0.3 * np.square(np.square(1 - facing.clip(0, 1)))
    lamps = sum(np.exp(30 * (dot(mirrored, lamp) - 1)) for lamp in LAMPS)
    reflected_sky = fresnel * (0.5 + 2 * mirrored[:, 2]).clip(0, 1) + 0.4 * lamps
    return 0.9 * sun * np.exp(40 * (dot(mirrored, SUN) - 1)) + sky * reflected_sky


def _open_shares(lattice: Lattice, points: np.ndarray, normals: np.ndarray, rays: int) -> np.ndarray:
    """(n, 2): noisy estimates of how much of the sun, and of the surroundings, each point sees."""
    random = np.random.default_rng(rays)
    shares = np.zeros((len(points), 2), np.float32)
    for _ in range(rays):
        scatter = random.standard_normal(points.shape, np.float32)
        shares[:, 0] += np.isinf(lattice.depths(points, unit(SUN + SUN_SIZE * scatter)))
        # A normal plus a random unit vector is distributed by the cosine, as Lambert's law weighs light.
        shares[:, 1] += np.isinf(lattice.depths(points, unit(normals + unit(scatter))))
    return shares / rays


def _matt_light(normals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    upward = 0.5 + 0.5 * normals[..., 2:]
    surroundings = upward * SKY_LIGHT + (1 - upward) * GROUND_LIGHT
    sunlit = shares[..., :1] * dot(normals, SUN).clip(0)[..., None]
    return sunlit * SUN_LIGHT + (0.12 + 0.88 * shares[..., 1:]) * surroundings


def _lit_skin(lattice: Lattice, paints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape, distances = lattice.distances.shape, lattice.distances.ravel()
    near = np.flatnonzero(abs(distances) < SKIN)
    rows = np.zeros(distances.size, np.uint32)
    rows[near] = np.arange(len(near))
    strides = (shape[1] * shape[2], shape[2], 1)
    normals = unit(np.stack([distances[near + step] - distances[near - step] for step in strides], axis=1))
    cells = np.stack(np.unravel_index(near, shape), axis=1).astype(np.float32)
    just_outside = cells + (0.6 - distances[near, None]) * normals
    shares = _open_shares(lattice, lattice.corner + just_outside * lattice.cell, normals, rays=2)

    # Averaging neighbours pools their few rays into a smooth estimate.
    neighbours = [
        rows[np.where(abs(distances[near + step]) < SKIN, near + step, near)]
        for step in (*strides, *(-stride for stride in strides))
    ]
    for _ in range(14):
        shares = sum((shares.take(neighbour, axis=0) for neighbour in neighbours), shares) / 7
    paint = paints[lattice.owners.ravel()[near]]
    skin = np.hstack([paint[:, :3] * _matt_light(normals, shares), normals, paint[:, 3:] * shares])
    return rows.reshape(shape), skin


def _ground_light(lattice: Lattice, texels: int) -> np.ndarray:
    """(texels, texels, 3): a pool of light that fades to black, so that no photo sees a far horizon."""
    axis = ground_axis(texels // 2)
    points = np.stack(np.meshgrid(axis, axis, np.float32(0), indexing="ij"), axis=-1).reshape(-1, 3)
    shares = _open_shares(lattice, points, UP, rays=12).reshape(len(axis), len(axis), 2)
    light = _matt_light(UP, gaussian_filter(shares, (1.3, 1.3, 0)))
    inward = ((RADIUS - np.hypot(axis[:, None], axis)) / (0.6 * RADIUS)).clip(0, 1)
    light *= np.square(inward**2 * (3 - 2 * inward))[..., None]
    return np.stack([zoom(light[..., channel], 2, order=1) for channel in range(3)], axis=-1)
