"""Finding the GPU, compiling for it and launching on it."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np
import pytest

from nsss.cuda import availability, cache, compiler, runtime
from nsss.cuda.kernel import Kernel, specialised
from nsss.cuda.language import Ints, thread_index
from nsss.cuda.runtime import NO_DEVICE, SUCCESS, Driver
from nsss.cuda.scan import scan_rows
from nsss.primitives import Static, formula


def fail_with(error):
    def fail(*arguments, **options):
        raise error

    return fail


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_a_working_gpu_has_no_reason(cuda_device):
    assert availability.gpu_present()
    assert availability.why_unavailable() is None


@pytest.mark.parametrize(
    ("driver", "card", "present", "reason"),
    [
        (None, ("0x8086", "0x030000"), False, "no NVIDIA GPU"),
        (None, ("0x10de", "0x040300"), False, "no NVIDIA GPU"),
        (None, ("0x10de", "0x030200"), True, "no driver"),
        (Driver((12, 4), NO_DEVICE), ("0x10de", "0x030000"), False, "CUDA_VISIBLE_DEVICES"),
        (Driver((11, 8), SUCCESS), ("0x10de", "0x030000"), True, "only CUDA 11.8: update"),
        (Driver((12, 4), 803), ("0x10de", "0x030000"), True, "CUDA error 803"),
    ],
)
def test_each_state_of_the_driver_has_its_reason(
    emulated_gpu, monkeypatch, tmp_path, driver, card, present, reason
):
    (tmp_path / "card").mkdir()
    for name, text in zip(("vendor", "class"), card, strict=True):
        (tmp_path / "card" / name).write_text(f"{text}\n")
    monkeypatch.setattr(availability, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(runtime, "find_driver", lambda: driver)
    assert availability.gpu_present() == present
    assert reason in availability.why_unavailable()


@pytest.mark.parametrize(
    ("version", "extra"), [((12, 2), "cuda12"), ((13, 0), "cuda13"), ((14, 1), "cuda13")]
)
def test_a_missing_extra_is_named_to_suit_the_driver(emulated_gpu, monkeypatch, version, extra):
    monkeypatch.setattr(runtime, "find_driver", lambda: Driver(version, SUCCESS))
    monkeypatch.setattr(availability, "find_spec", lambda name: None)
    assert f'pip install ".[{extra}]" in the checkout' in availability.why_unavailable()


def test_an_old_card_is_named(emulated_gpu, monkeypatch):
    monkeypatch.setattr(emulated_gpu.Device, "compute_capability", "61")
    assert "emulated GPU is too old" in availability.why_unavailable()


@pytest.mark.parametrize(
    ("status", "reason"), [(runtime.OUT_OF_MEMORY, "memory is full"), (209, "CUDADriverError: 209")]
)
def test_a_kernel_that_does_not_load_gives_a_reason(emulated_gpu, monkeypatch, status, reason):
    monkeypatch.setattr(emulated_gpu.Module, "load", fail_with(emulated_gpu.CUDADriverError(status)))
    assert reason in availability.why_unavailable()


def test_an_assembler_that_is_too_old_is_blamed_and_not_the_driver(emulated_gpu, monkeypatch, tmp_path):
    from_the_future = re.sub(r"\.version \S+", ".version 99.0", scan_rows.ptx)
    monkeypatch.setattr(cache, "cache_folder", lambda _: tmp_path)
    with pytest.raises(runtime.ToolkitError, match="is older than this GPU"):
        scan_rows.cubin(990)
    monkeypatch.setattr(scan_rows, "ptx", from_the_future)
    reason = availability.why_unavailable()
    assert f"{compiler.assembler()}, is older than NVVM" in reason
    assert "driver" not in reason.replace(str(compiler.assembler()), "")


def test_looking_for_a_gpu_imports_nothing_heavy():
    code = "import sys; from nsss.cuda.availability import gpu_present; gpu_present(); print(*sys.modules)"
    assert not {"cupy", "numba", "numpy"} & set(run_python(code).split())


def test_kernels_compile_under_a_numpy_without_row_stack_and_leave_no_patch_behind():
    code = """
import numpy
from numba.cuda import dispatcher
vars(numpy).pop("row_stack", None)
ask_driver = dispatcher.get_current_device
from nsss.cuda import backend, compiler
assert "row_stack" not in vars(numpy)
def nothing(): pass
print(compiler.to_ptx(nothing, [], 32))
assert "row_stack" not in vars(numpy) and dispatcher.get_current_device is ask_driver"""
    assert ".entry nothing" in run_python(code)


def test_a_wrong_array_never_reaches_the_driver(xp):
    total = xp.zeros(1, "int32")
    for rows in (np.zeros(4, np.int32), xp.zeros(4, "float32"), xp.zeros(8, "int32")[::2]):
        with pytest.raises(TypeError, match="contiguous int32 array on the GPU"):
            scan_rows.launch(1, rows, 4, total)


def test_a_launch_is_not_disturbed_by_one_from_another_thread(emulated_gpu, monkeypatch):
    """The driver's call lets go of the interpreter before it reads the arguments."""
    xp, launch = emulated_gpu, emulated_gpu.cuda.driver.launchKernel
    totals = [xp.zeros(1, "int32") for _ in range(2)]
    others = [lambda: scan_rows.launch(1, xp.ones(5, "int32"), 5, totals[1])]

    def interrupted(*arguments):
        if others:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(others.pop()).result()
        launch(*arguments)

    monkeypatch.setattr(xp.cuda.driver, "launchKernel", interrupted)
    scan_rows.launch(1, xp.ones(3, "int32"), 3, totals[0])
    assert [int(total[0]) for total in totals] == [3, 5]


def test_an_empty_grid_runs_nothing(xp):
    total = xp.ones(1, "int32")
    scan_rows.launch(0, xp.zeros(4, "int32"), 4, total)
    assert total.get()[0] == 1


def test_the_cache_saves_compiling_until_the_source_changes(xp, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "cache_folder", lambda _: tmp_path)

    def written_by_kernel(number):
        path = tmp_path / "constant.py"
        path.write_text(
            f"from nsss.cuda.language import *\ndef write(out: Ints):\n    out[thread_index()] = {number}\n"
        )
        spec = spec_from_file_location("constant", path)
        spec.loader.exec_module(module := module_from_spec(spec))
        out = xp.zeros(32, "int32")
        Kernel(module.write, 32).launch(1, out)
        return out.get()[0]

    assert written_by_kernel(1) == 1
    assert written_by_kernel(22) == 22
    for step in ("to_ptx", "assemble"):
        monkeypatch.setattr(compiler, step, fail_with(AssertionError("compiled again")))
    assert written_by_kernel(1) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]],
    ids=["emptied", "truncated", "one bit"],
)
def test_a_damaged_cache_is_compiled_again(monkeypatch, tmp_path, damage):
    ptx = scan_rows.ptx
    monkeypatch.setattr(compiler, "to_ptx", lambda *_: ptx)
    monkeypatch.setattr(cache, "cache_folder", lambda _: tmp_path)
    cubin = Kernel(scan_rows.function, scan_rows.threads).cubin(89)
    sound = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert len(sound) == 2
    for path, data in sound.items():
        path.write_bytes(damage(data))
    assert Kernel(scan_rows.function, scan_rows.threads).cubin(89) == cubin
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == sound


def test_a_cache_that_cannot_be_written_stops_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "cache_folder", lambda _: tmp_path / "deleted")
    assert cache.cached("kernel", lambda: b"code") == b"code"


def test_each_variant_of_a_kernel_has_its_own_code(xp):
    @dataclass(frozen=True)
    class Number(Static):
        value: int

    value_of = formula(lambda number: number.value)

    @specialised(32)
    def write(number: Number, out: Ints) -> None:
        out[thread_index()] = value_of(number)

    out = xp.zeros(32, "int32")
    for value in (3, 4):
        write(Number(value)).launch(1, out)
        assert out.get()[0] == value
