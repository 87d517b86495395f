from functools import partial

from click.testing import CliRunner

import nsss.sample
from nsss.cli.main import main


def test_it_writes_once_and_then_finds_its_work(tmp_path, monkeypatch):
    monkeypatch.setattr(
        nsss.sample, "write_sample", partial(nsss.sample.write_sample, views=3, size=(32, 24))
    )
    monkeypatch.chdir(tmp_path)
    first, second = (CliRunner().invoke(main, ["sample", "."]) for _ in range(2))
    assert (first.exit_code, second.exit_code) == (0, 0)
    assert "Wrote" in first.stdout and "already holds" in second.stdout
    assert len(list((tmp_path / "images").iterdir())) == 3


def test_a_users_capture_gives_one_message(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "00001.jpg").write_bytes(b"a photo")
    result = CliRunner().invoke(main, ["sample", str(tmp_path)])
    assert (result.exit_code, result.stdout) == (1, "")
    (message,) = result.stderr.splitlines()
    assert str(tmp_path) in message and "new or empty folder" in message
    assert [path.name for path in tmp_path.rglob("*")] == ["images", "00001.jpg"]
