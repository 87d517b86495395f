import pytest

from nsss.sample import write_sample

VIEWS, SIZE = 12, (120, 90)


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    """A small sample, for reading only."""
    folder = tmp_path_factory.mktemp("sample") / "data" / "train"
    assert write_sample(folder, VIEWS, SIZE)
    return folder
