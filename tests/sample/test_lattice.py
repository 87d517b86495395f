import numpy as np

from nsss.arrays import unit
from nsss.sample.lattice import Lattice
from nsss.sample.shapes import ball, box, drum
from nsss.sample.toys import RAIL_TOP, RED, wheels


def test_rays_meet_a_ball_where_algebra_says():
    far_corners = [(ball((x, x, x), 0.1), RED) for x in (-2, 2)]  # so that rays cross air in long steps
    lattice = Lattice.of([(ball((0, 0, 0), 0.5), RED), *far_corners], cell=0.04)
    origin = np.array([0.5, -4.0, 1.0])
    directions = unit(np.random.default_rng(0).uniform(-0.7, 0.7, (1000, 3)) - origin)
    closest = -directions @ origin
    passes_at = np.sqrt(origin @ origin - closest**2)
    depths = lattice.depths(origin, directions)
    hits = passes_at < 0.45
    assert 100 < hits.sum() < 900
    np.testing.assert_allclose(depths[hits], closest[hits] - np.sqrt(0.25 - passes_at[hits] ** 2), atol=0.01)
    assert np.isinf(depths[passes_at > 0.51]).all()


def test_an_unpainted_part_cuts_a_hole():
    lattice = Lattice.of([(box((0, 0, 0), (1, 1, 1)), RED), (drum((0, 0, 0), "z", 2, 0.2), None)], cell=0.05)
    depths = lattice.depths(np.array([[0, 0, 3], [0.35, 0, 3]]), np.array([[0, 0, -1]] * 2))
    np.testing.assert_allclose(depths, [np.inf, 2.5], atol=0.005)


def test_wheels_are_rings_that_light_passes_through():
    lattice = Lattice.of(list(wheels(0, radius=0.46)), cell=0.02)
    angles = np.linspace(0, 2 * np.pi, 200)
    around = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], axis=1)

    def open_share(radius):
        origins = (0, -3, RAIL_TOP + 0.46) + radius * around
        return np.isinf(lattice.depths(origins, np.tile([0, 1, 0], (200, 1)))).mean()

    assert open_share(0.4) == 0
    assert open_share(0.27) > 0.7
