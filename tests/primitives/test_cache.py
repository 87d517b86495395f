"""Compiled kernels on disk."""

import errno
from pathlib import Path
from unittest.mock import Mock

import numba
import pytest

from nsss.primitives import cache

DAMAGE = {
    "emptied": lambda stored: b"",
    "cut short": lambda stored: stored[: len(stored) // 2],
    "zero-filled": lambda stored: bytes(len(stored)),
    "one block lost": lambda stored: stored[:512] + bytes(512) + stored[1024:],
    "one bit flipped": lambda stored: stored[:-9] + bytes([stored[-9] ^ 1]) + stored[-8:],
}


def doubled(number):
    return 2 * number


def compiles(number=21):
    """Whether a program that starts now has to compile the kernel."""
    kernel = numba.njit(doubled)
    cache.keep_on_disk(kernel, "cpu")
    assert kernel(number) == 2 * number
    return bool(kernel.stats.cache_misses)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda _: tmp_path)
    return tmp_path


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_compiled_again_and_mended(folder, damage):
    assert compiles()
    for path in filter(Path.is_file, folder.rglob("*")):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert compiles() and not compiles()


def test_each_signature_and_each_numba_has_its_own_code(monkeypatch):
    assert [compiles(number) for number in (1, 0.25, 2, 0.75)] == [True, True, False, False]
    monkeypatch.setattr(numba, "__version__", "99")
    assert compiles()


def test_a_full_disk_only_costs_a_compilation(monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    assert compiles() and compiles()
