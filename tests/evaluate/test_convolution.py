"""VGG's layers, against their definitions in float64."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from nsss.evaluate.convolution import Convolution, pooled


@pytest.mark.parametrize(("height", "width"), [(1, 1), (4, 4), (8, 9), (23, 5), (17, 38)])
@pytest.mark.parametrize(("band_rows", "tiles_at_once"), [(1, 4), (7, 9), (99, 100)])
def test_a_convolution_is_the_same_however_it_is_cut_up(height, width, band_rows, tiles_at_once):
    random = np.random.default_rng(0)
    features, weight, bias = (
        random.normal(size=shape).astype(np.float32) for shape in [(height, 2, width, 3), (5, 3, 3, 3), 5]
    )
    padded = np.pad(features.astype(float), [(1, 1), (0, 0), (1, 1), (0, 0)])
    sums = np.einsum("ypxcij,kcij->ypxk", sliding_window_view(padded, (3, 3), axis=(0, 2)), weight)
    layer = Convolution(weight, bias, np)
    layer.tiles_at_once = tiles_at_once
    bands = layer(features[top : top + band_rows] for top in range(0, height, band_rows))
    np.testing.assert_allclose(np.concatenate(list(bands)), np.maximum(sums + bias, 0), atol=1e-4)


def test_pooling_drops_an_odd_row_and_column():
    features = np.arange(25).reshape(5, 1, 5, 1)
    assert np.concatenate(list(pooled(iter([features[:4], features[4:]]), np))).ravel().tolist() == [
        6,
        8,
        16,
        18,
    ]
