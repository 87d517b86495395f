from tests.train.conftest import floor, one_thread, toy  # noqa: F401
