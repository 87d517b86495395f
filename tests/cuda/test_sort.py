import numpy as np
import pytest

from nsss.cuda.scan import SATURATED, scan_rows
from nsss.cuda.sort import CHUNK, DROPPED, Sorter


@pytest.mark.parametrize("length", [0, 1, 255, 256, 257, 3000])
def test_scan_gives_each_row_its_running_totals(xp, length):
    counts = np.random.default_rng(length).integers(0, 1000, (3, length), dtype=np.int32)
    rows, totals = xp.asarray(counts), xp.empty(3, "int32")
    scan_rows.launch(3, rows, length, totals)
    np.testing.assert_array_equal(rows.get(), counts.cumsum(axis=1) - counts)
    np.testing.assert_array_equal(totals.get(), counts.sum(axis=1))


def test_scan_saturates_where_32_bits_would_wrap(xp):
    counts = np.full(2000, 2**23 + 1, np.int32)
    rows, total = xp.asarray(counts), xp.empty(1, "int32")
    scan_rows.launch(1, rows, len(counts), total)
    np.testing.assert_array_equal(rows.get(), np.minimum(counts.cumsum() - counts, SATURATED))
    assert total.get()[0] == SATURATED


@pytest.mark.parametrize(
    ("length", "key_bits"),
    [(0, 8), (1, 0), (33, 3), (CHUNK - 1, 8), (CHUNK, 9), (CHUNK + 1, 31), (5 * CHUNK + 77, 13)],
)
def test_sort_is_stable_and_drops_negative_keys(xp, length, key_bits):
    random = np.random.default_rng(length)
    keys = random.choice(random.integers(0, 2**key_bits, length // 3 + 1), length).astype(np.int32)
    keys[random.random(length) < 0.3] = DROPPED
    sorter = Sorter(xp, length + 2 * CHUNK)
    sorter.unsorted.keys[:length] = xp.asarray(keys)
    sorter.unsorted.values[:length] = xp.arange(length, dtype="int32")
    sorter.unsorted.length.fill(length)

    result = sorter.sort(key_bits, sorter.capacity)

    expected = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
    assert result.length.get()[0] == len(expected)
    np.testing.assert_array_equal(result.values.get()[: len(expected)], expected)
    np.testing.assert_array_equal(result.keys.get()[: len(expected)], keys[expected])
