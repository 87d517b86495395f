"""What `nsss check` tries of each extra."""

import sys

import pytest

from nsss.cli.trials import try_extra
from nsss.extras import MODULES


@pytest.mark.parametrize("extra", MODULES)
def test_each_extra_works_and_says_nothing(extra, capfd):
    if extra == "mpi" and sys.platform == "win32":
        pytest.skip("the test extra has no MPI library for Windows")
    trial = try_extra(extra, "cpu")
    assert trial.passed, trial.outcome
    assert list(trial.versions) == MODULES[extra]
    assert capfd.readouterr().out == ""


def test_mpi4py_without_a_library_is_no_failure(monkeypatch, tmp_path):
    """That is what the extra `all` leaves on a machine that has no MPI."""
    monkeypatch.setenv("MPI4PY_LIBMPI", str(tmp_path / "libmpi.so"))
    trial = try_extra("mpi", "cpu")
    assert trial.passed is None and "pip install mpich" in trial.outcome
