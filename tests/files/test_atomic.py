import errno
import os
import socket
import stat
import subprocess
import sys
from contextlib import suppress

import pytest

from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.files.locks import locked

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links and signals")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.ply").write_bytes(b"old")
    return tmp_path / "model.ply"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_old_file_stays_until_the_block_ends(path):
    with replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert contents(path.parent) == {"model.ply": b"new"}


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_leaves_only_the_old_file(path, error):
    with pytest.raises(error), replacing(path) as file:
        file.write(b"half")
        raise error
    assert contents(path.parent) == {"model.ply": b"old"}


def test_a_full_disk_names_the_real_file(path, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError) as caught, replacing(path) as file:
        file.write(b"new")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(path))
    assert contents(path.parent) == {"model.ply": b"old"}


def test_an_error_about_another_file_keeps_that_name(path):
    with pytest.raises(FileNotFoundError, match="source"), replacing(path):
        path.with_name("source").read_bytes()


def test_a_missing_folder_names_the_real_file(tmp_path):
    with pytest.raises(FileNotFoundError) as caught, replacing(tmp_path / "absent" / "a.ply"):
        pass
    assert caught.value.filename == str(tmp_path / "absent" / "a.ply")


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(NsssError, match="is a folder"), replacing(tmp_path):
        pass


@posix_only
def test_permissions_follow_the_umask(path):
    before = os.umask(0o027)
    try:
        with replacing(path):
            pass
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix_only
def test_a_link_is_written_through(path):
    link = path.with_name("link.ply")
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"


@posix_only
def test_killed_writers_leave_one_file_which_the_next_write_clears(path):
    script = (
        "import signal, sys; from nsss.files.atomic import replacing\n"
        "with replacing(sys.argv[1]): signal.raise_signal(signal.SIGKILL)"
    )
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
        assert len(contents(path.parent)) == 2
        assert path.read_bytes() == b"old"
    with replacing(path) as file:
        file.write(b"new")
    assert contents(path.parent) == {"model.ply": b"new"}


@posix_only
def test_of_two_writers_at_once_the_later_wins_whole(path):
    earlier = replacing(path)
    earlier.__enter__().write(b"earlier")
    with replacing(path) as later:
        later.write(b"la")
        with pytest.raises(NsssError, match="another program"):
            earlier.__exit__(None, None, None)
        assert path.read_bytes() == b"old"
        later.write(b"ter")
    assert contents(path.parent) == {"model.ply": b"later"}


@pytest.mark.parametrize("fails", [False, True])
def test_an_inode_that_changes_with_the_first_bytes_is_no_other_program(path, monkeypatch, fails):
    def as_on_exfat(real):
        def call(*arguments, **options):
            found = real(*arguments, **options)
            return found if found.st_size else os.stat_result((found[0], 999_999_999, *found[2:]))

        return call

    monkeypatch.setattr(os, "stat", as_on_exfat(os.stat))
    monkeypatch.setattr(os, "fstat", as_on_exfat(os.fstat))
    with suppress(ZeroDivisionError), replacing(path) as file:
        file.write(b"new")
        file.flush()
        1 / (not fails)
    assert contents(path.parent) == {"model.ply": b"old" if fails else b"new"}


def test_a_finished_file_is_kept_while_its_target_is_open_on_windows(path, monkeypatch):
    def denied(self, target):
        raise PermissionError(errno.EACCES, "Access is denied", str(self))

    monkeypatch.setattr(type(path), "replace", denied)
    for name in ("model.new.ply", ".model.ply.partial"):
        with pytest.raises(NsssError, match=f"{name}. Close"), replacing(path) as file:
            file.write(name.encode())
        assert path.with_name(name).read_text() == name
    assert path.read_bytes() == b"old" and len(contents(path.parent)) == 3


@posix_only
@pytest.mark.filterwarnings("ignore:.*flock")
@pytest.mark.parametrize("name", ["ENOLCK", "ENOSYS", "EOPNOTSUPP"])
def test_without_flock_a_marker_locks_and_a_killed_runs_is_named(tmp_path, monkeypatch, name):
    def flock(*_):
        raise OSError(getattr(errno, name), name)

    monkeypatch.setattr("fcntl.flock", flock)
    lock = tmp_path / ".lock"
    with locked(lock, "Busy."):
        with pytest.raises(NsssError, match="Busy") as caught, locked(lock, "Busy."):
            pass
        marker = type(lock)(str(caught.value).rpartition("delete ")[2].removesuffix("."))
        left = marker.read_text().replace(socket.gethostname(), "another-node")
    assert not contents(tmp_path)
    marker.write_text(left)
    with pytest.raises(NsssError, match=marker.name), locked(lock, "Busy."):
        pass
    marker.unlink()
    with locked(lock, "Busy."):
        pass
