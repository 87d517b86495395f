import numpy as np
import pytest

from nsss.devices import open_backend
from nsss.parameters import on_host
from nsss.stages.table import LOG_NU, rows, unpack
from tests.scenes import random_model, tilted_camera
from tests.stages.driving import tables_of


@pytest.mark.parametrize(("count", "sh_degree"), [(0, 3), (1, 0), (16, 1), (17, 2), (47, 3)])
def test_a_table_holds_the_components_and_zeros(count, sh_degree, device):
    model = random_model(tilted_camera(), count, sh_degree=sh_degree)
    table = tables_of(model, open_backend(device), spare_blocks=1).parameters
    for name, array in unpack(table, count, sh_degree).arrays().items():
        np.testing.assert_array_equal(on_host(array), getattr(model, name), strict=True)
    np.testing.assert_array_equal(on_host(table)[rows(np.arange(count), LOG_NU.start)], model.log_nus)
    assert np.count_nonzero(on_host(table)) == sum(map(np.count_nonzero, model.arrays().values()))
