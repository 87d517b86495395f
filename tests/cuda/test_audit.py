"""Every kernel assembles for each supported GPU, and holds nothing that would make it slow."""

import re
from collections import Counter
from pathlib import Path

import pytest

import nsss.cuda
from nsss.cuda.kernel import kernel
from nsss.cuda.language import Floats, float32, register_array, thread_index
from tests.cuda import audit

KERNELS = audit.all_kernels()
# A shard's `update` also holds 60 sums, and viewpoints that are not among its parameters.
REGISTERS = {"update": 168, "project_backward": 168, "update shard": 224, "rasterise_backward depth": 96}


def test_no_kernel_escapes_the_audit():
    """One that a factory makes is found only if `all_kernels` calls that factory."""
    source = "".join(path.read_text("utf-8") for path in Path(nsss.cuda.__file__).parent.glob("*.py"))
    declared = re.findall(r"^ *@(?:kernel|specialised)\(.*?def (\w+)", source, re.DOTALL | re.MULTILINE)
    assert set(declared) == {each.name for each in KERNELS.values()}


@pytest.mark.parametrize("name", KERNELS)
def test_no_slow_instructions(name):
    assert not audit.slow_instructions(KERNELS[name])


@pytest.mark.parametrize("architecture", audit.ARCHITECTURES)
@pytest.mark.parametrize("name", KERNELS)
def test_no_spills_and_room_for_many_warps(name, architecture):
    usage = audit.usage_of(KERNELS[name], architecture)
    assert usage.spilled_bytes == usage.stack_bytes == 0
    assert usage.registers <= REGISTERS.get(name, REGISTERS.get(KERNELS[name].name, 80))
    assert usage.shared_bytes <= 32 * 1024


def test_a_pixel_costs_few_instructions_and_a_warp_one_atomic_for_each_splat():
    assert audit.per_pixel_instructions(KERNELS["rasterise"]) <= 40
    assert audit.per_pixel_instructions(KERNELS["rasterise_backward"]) <= 75
    counts = Counter(each.opcode for each in audit.instructions_of(KERNELS["rasterise_backward"]))
    assert (counts["red"], counts["atom"], counts["shfl"], counts["ex2"]) == (1, 0, 13, 4)


def test_the_audit_sees_a_python_literal_and_an_array_that_left_the_registers():
    @kernel(32)
    def careless(numbers: Floats, index: int) -> None:
        scratch = register_array(64, float32)
        for place in range(index):
            scratch[place] = numbers[place] * 0.1
        numbers[thread_index()] = scratch[thread_index()]

    assert audit.slow_instructions(careless) >= {"float64", "local memory"}
    assert audit.usage_of(careless, 80).stack_bytes > 0
