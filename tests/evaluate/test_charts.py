import numpy as np
import pytest

from nsss.evaluate.charts import MAX_POINTS, Ticks, axis, curve, histogram


@pytest.mark.parametrize(
    ("low", "high", "whole", "labels"),
    [
        (0.04, 0.23, False, "0 0.05 0.1 0.15 0.2 0.25"),
        (23.1, 25.9, False, "23 24 25 26"),
        (100, 100, False, "100 120"),
        (0, 0, False, "0 0.2"),
        (0, 2, True, "0 1 2"),
        (0, 30_000, True, "0 10,000 20,000 30,000"),
        (0, 1_500_000, True, "0 0.5M 1M 1.5M"),
    ],
)
def test_an_axis_has_round_ticks(low, high, whole, labels):
    assert axis(low, high, whole=whole).labels == labels.split()


def test_a_curve_places_its_points_and_a_long_one_is_averaged():
    assert curve([(10, 21.0), (50, 26.0)], 50).points == [(20, 0), (100, 100)]
    long = curve([(step, step % 2) for step in range(40 * MAX_POINTS)], 40 * MAX_POINTS, whole=True)
    assert [y for _, y in long.points] == [50] * MAX_POINTS
    assert curve([], 50) is None


def test_a_histogram_counts_every_value():
    bars = histogram(np.array([-1.001, -0.1, 0, 0.9, 1, 1.001]), Ticks([-1, 1], []), 4).bars
    assert [(bar.start, bar.tally) for bar in bars] == [(-1, 1), (-0.5, 1), (0, 1), (0.5, 3)]
    assert bars[-1].height == 100
