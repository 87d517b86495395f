from tests.train.conftest import floor, one_thread  # noqa: F401
