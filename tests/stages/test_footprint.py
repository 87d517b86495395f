"""A footprint's box and spans, as a kernel finds them, miss no pixel and take in no more than they must."""

import numpy as np
import pytest

from nsss.autodiff.component import Geometry
from nsss.autodiff.projection import project
from nsss.families import family_named
from nsss.primitives import Vec3, unflatten
from nsss.stages.footprint import SLACK, band_span, footprint
from nsss.stages.projection import viewpoint
from tests import oracle
from tests.primitives.compiled import in_kernel
from tests.scenes import converted, random_model, tilted_camera

CAMERA = tilted_camera(47, 40)
BANDS = [(0, 39), (0, 3), (8, 15), (21, 21), (36, 39)]
STUDENT = family_named("student")
HAIR = 3 * SLACK


@pytest.fixture(scope="module")
def model():
    """From specks that fall between pixels to needles longer than the image."""
    return random_model(CAMERA, 1500, sizes=(0.02, 30), opacities=(-0.9, 0.9), overhang=0.5)


@pytest.fixture(scope="module")
def found(model):
    """Which splats are visible, their boxes, and their spans in each band."""
    view = viewpoint(CAMERA, model.settings)

    def extent(*numbers):
        geometry = unflatten(Geometry, numbers)
        splat = project(STUDENT, geometry, (Vec3(0.0, 0.0, 0.0),) * 16, view)
        (cut, box), visible = footprint(STUDENT, splat, view)
        return visible, box, tuple(band_span(splat, cut, *band) for band in BANDS)

    geometries = model.means, model.log_scales, model.quaternions, model.raw_opacities, model.log_nus
    results = in_kernel(extent, *np.column_stack(geometries).T)
    return results[0] > 0, results[1:5], results[5:].reshape(len(BANDS), 2, -1)


@pytest.fixture(scope="module")
def ellipses(model):
    """Each footprint's centre, and the matrix E for which it is dᵀ E⁻¹ d ≤ 1. E is NaN if there is none."""
    model = converted(model, np.float64)
    to_screen = (
        oracle.jacobians(model.means @ CAMERA.rotation.T + CAMERA.translation, CAMERA) @ CAMERA.rotation
    )
    covariances = to_screen @ oracle.covariances(model.log_scales, model.quaternions) @ to_screen.mT
    cuts = oracle.exact_cut(model.opacities, model.nus)
    return CAMERA.pixels_of(model.means)[0], covariances * cuts[:, None, None]


def pixels_between(low, high, hair):
    return np.ceil(low - 0.5 - hair), np.floor(high - 0.5 + hair)


def assert_between(inner, found, outer):
    assert (outer[0] <= found[0]).all() and (found[0] <= inner[0]).all()
    assert (inner[1] <= found[1]).all() and (found[1] <= outer[1]).all()


def test_the_box(found, ellipses):
    (visible, boxes, _), (centres, shapes) = found, ellipses
    reach, last = np.sqrt(shapes[:, [0, 1], [0, 1]]), (CAMERA.width - 1, CAMERA.height - 1)

    def box(hair):
        low, high = pixels_between(centres - reach, centres + reach, hair)
        return np.array([np.maximum(low, 0), np.minimum(high, last)])

    inner, outer = box(0), box(HAIR)
    assert visible[(inner[0] <= inner[1]).all(axis=1)].all()
    assert (outer[0] <= outer[1])[visible].all()
    assert 0.3 < visible.mean() < 0.8
    assert_between(inner[:, visible], boxes.reshape(2, 2, -1).mT[:, visible], outer[:, visible])


@pytest.mark.parametrize("band", range(len(BANDS)), ids=[str(band) for band in BANDS])
def test_the_span_of_a_band(band, found, ellipses):
    (visible, _, spans), (centres, shapes) = found, ellipses
    half_heights = np.sqrt(shapes[:, 1, 1])
    top = np.maximum(BANDS[band][0] + 0.5 - centres[:, 1], -half_heights)
    bottom = np.minimum(BANDS[band][1] + 0.5 - centres[:, 1], half_heights)
    met = visible & (top <= bottom)
    assert met.sum() > 100

    # Solve a dx² + 2b dx dy + c dy² = 1 on many lines through the band.
    dy = np.linspace(top[met], bottom[met], 2000)
    (a, b), (_, c) = np.linalg.inv(shapes[met]).transpose(1, 2, 0)
    middle, half = centres[met, 0] - b * dy / a, np.sqrt(np.maximum((b * b - a * c) * dy * dy + a, 0)) / a
    left, right = (middle - half).min(axis=0), (middle + half).max(axis=0)
    assert_between(pixels_between(left, right, 0), spans[band][:, met], pixels_between(left, right, HAIR))
