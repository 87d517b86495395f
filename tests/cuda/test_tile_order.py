import numpy as np
import pytest

from nsss.cuda.tile_order import order_tiles


@pytest.mark.parametrize("tiles", [1, 255, 256, 1000])
def test_every_tile_comes_once_and_none_after_a_much_shorter_one(xp, tiles):
    lengths = (2 ** np.random.default_rng(tiles).uniform(-2, 18, tiles)).astype(np.int32)
    lengths[-1] = 2**29
    order = xp.empty(tiles, "int32")
    order_tiles.launch(1, xp.asarray(np.cumsum([0, *lengths], dtype=np.int32)), tiles, order)
    np.testing.assert_array_equal(np.sort(order.get()), np.arange(tiles))
    ordered = lengths[order.get()] + 1.0
    assert (ordered <= 1.125 * np.minimum.accumulate(ordered)).all()
