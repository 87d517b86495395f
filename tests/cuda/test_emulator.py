"""The emulator finds each kind of mistake in a small kernel, and passes that kernel when it is right."""

import math

import numpy as np
import pytest
from numba import cuda

from nsss.cuda.kernel import kernel
from nsss.cuda.language import (
    WHOLE_WARP,
    Floats,
    Ints,
    atomic_add,
    block_index,
    float32,
    grid_index,
    int32,
    lane_index,
    shared_array,
    thread_index,
)
from nsss.cuda.records import loader
from nsss.primitives import Vec3
from tests.cuda.emulator import libraries
from tests.cuda.emulator.arrays import meter
from tests.cuda.emulator.program import KernelFault, Program

NO_BARRIER, WARP_BARRIER, BLOCK_BARRIER = range(3)
load_vector = loader(Vec3)


@pytest.fixture
def xp(emulated_gpu):
    return emulated_gpu


@kernel(64)
def swap(numbers: Floats, distance: int, barrier: int, writers: int) -> None:
    shared = shared_array(64, float32)
    if thread_index() < writers:
        shared[thread_index()] = numbers[grid_index()]
    if barrier == WARP_BARRIER:
        cuda.syncwarp()
    if barrier == BLOCK_BARRIER:
        cuda.syncthreads()
    numbers[grid_index()] = shared[thread_index() ^ distance]


@pytest.mark.parametrize(("distance", "barrier"), [(0, NO_BARRIER), (1, WARP_BARRIER), (32, BLOCK_BARRIER)])
def test_a_barrier_that_covers_both_threads_passes(xp, distance, barrier):
    numbers = xp.arange(128, dtype="float32")
    swap.launch(2, numbers, distance, barrier, 64)
    np.testing.assert_array_equal(numbers.get(), np.arange(128) ^ distance)


@pytest.mark.parametrize(("distance", "barrier"), [(1, NO_BARRIER), (32, NO_BARRIER), (32, WARP_BARRIER)])
def test_a_missing_barrier(xp, distance, barrier):
    with pytest.raises(KernelFault, match=r"shared memory in block 0.*ld\.shared"):
        swap.launch(1, xp.zeros(64, "float32"), distance, barrier, 64)


@kernel(64)
def reuse(numbers: Floats, second_barrier: int) -> None:
    shared = shared_array(64, float32)
    for turn in range(2):
        shared[thread_index()] = numbers[thread_index()]
        cuda.syncthreads()
        numbers[thread_index()] = shared[63 - thread_index()] + float32(turn)
        if second_barrier:
            cuda.syncthreads()


def test_shared_memory_overwritten_while_others_still_read_it(xp):
    reuse.launch(1, xp.zeros(64, "float32"), True)
    with pytest.raises(KernelFault, match="race in shared memory"):
        reuse.launch(1, xp.zeros(64, "float32"), False)


def test_shared_memory_that_was_never_written(xp):
    with pytest.raises(KernelFault, match="uninitialised shared memory in block 0, thread 62"):
        swap.launch(1, xp.zeros(64, "float32"), 1, BLOCK_BARRIER, 63)


def test_shared_memory_out_of_bounds(xp):
    with pytest.raises(KernelFault, match=r"out of bounds.*ld\.shared"):
        swap.launch(1, xp.zeros(64, "float32"), 64, BLOCK_BARRIER, 64)


@kernel(32)
def write_sums(vectors: Floats, sums: Floats, offset: int) -> None:
    x, y, z = load_vector(vectors, thread_index())
    sums[thread_index() + offset] = x + y + z


@pytest.mark.parametrize(("offset", "thread"), [(1, 31), (-1, 0)])
def test_a_write_past_either_end_of_an_array_though_memory_goes_on(xp, offset, thread):
    with pytest.raises(KernelFault, match=rf"out of bounds in block 0, thread {thread},.*st\.global"):
        write_sums.launch(1, xp.zeros(128, "float32"), xp.zeros(64, "float32")[16:48], offset)


def test_a_misaligned_load(xp):
    vectors, sums = xp.ones(140, "float32"), xp.empty(32, "float32")
    write_sums.launch(1, vectors[4:], sums, 0)
    assert (sums.get() == 3).all()
    with pytest.raises(KernelFault, match="misaligned"):
        write_sums.launch(1, vectors[1:], sums, 0)


@kernel(32)
def tally(total: Floats, plain: int, atomic: int) -> None:
    if thread_index() < plain:
        total[0] += float32(1)
    if thread_index() < atomic:
        atomic_add(total, 0, float32(1))


@pytest.mark.parametrize(("blocks", "plain", "atomic"), [(1, 2, 0), (2, 1, 0), (1, 1, 2)])
def test_a_plain_addition_to_global_memory_from_two_threads(xp, blocks, plain, atomic):
    with pytest.raises(KernelFault, match="race in global memory"):
        tally.launch(blocks, xp.zeros(1, "float32"), plain, atomic)


def test_atomic_additions_pass(xp):
    total = xp.zeros(1, "float32")
    tally.launch(3, total, 0, 32)
    assert total.get()[0] == 96


@kernel(64)
def meet(numbers: Ints, at_barrier: int, at_shuffle: int, mask: int) -> None:
    if thread_index() < at_barrier:
        cuda.syncthreads()
    if lane_index() < at_shuffle:
        numbers[thread_index()] = cuda.shfl_xor_sync(mask, thread_index(), 1)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ((32, 0, WHOLE_WARP), "divergent barrier"),
        ((5, 0, WHOLE_WARP), "divergent barrier"),
        ((64, 16, WHOLE_WARP), "divergent warp operation"),
        ((64, 32, 0xFFFF), "partial warp mask"),
    ],
)
def test_threads_that_do_not_all_meet(xp, arguments, fault):
    meet.launch(1, xp.empty(64, "int32"), 64, 32, WHOLE_WARP)
    with pytest.raises(KernelFault, match=fault):
        meet.launch(1, xp.empty(64, "int32"), *arguments)


@kernel(32)
def mix(words: Ints, numbers: Floats, integers: Ints, floats: Floats) -> None:
    word, number, lane = words[grid_index()], numbers[grid_index()], lane_index()
    results = (
        int32(word >> lane),
        int32(word << lane),
        int32((word * 1_000_003) >> 32),
        int32(word // (lane + 1)),
        int32(cuda.popc(word)),
        int32(cuda.ffs(word)),
        int32(math.floor(number)),
        int32(cuda.ballot_sync(WHOLE_WARP, number > 0)),
        cuda.shfl_up_sync(WHOLE_WARP, word, 3),
        cuda.shfl_down_sync(WHOLE_WARP, word, 3),
        cuda.shfl_sync(WHOLE_WARP, word, block_index()),
    )
    for place in range(11):
        integers[grid_index() * 11 + place] = results[place]
    floats[grid_index()] = math.exp2(number) / math.sqrt(abs(number)) + max(number, float32(word >> 28))


def test_instructions_compute_what_numpy_does(xp):
    random = np.random.default_rng(0)
    words, numbers = (
        random.integers(-(2**31), 2**31, (4, 32)),
        random.normal(0, 3, (4, 32)).astype(np.float32),
    )
    integers, floats = xp.empty((4, 32, 11), "int32"), xp.empty((4, 32), "float32")
    mix.launch(4, xp.asarray(words, "int32"), xp.asarray(numbers), integers, floats)

    lanes = np.arange(32)
    expected = np.broadcast_arrays(
        *(words >> lanes, words << lanes, words * 1_000_003 >> 32, words // (lanes + 1)),
        *(np.bitwise_count(words % 2**32), np.log2(words & -words) + 1, np.floor(numbers)),
        ((numbers > 0) << lanes).sum(axis=1, keepdims=True),
        *(words[:, np.where(lanes < 3, lanes, lanes - 3)], words[:, np.where(lanes > 28, lanes, lanes + 3)]),
        words.diagonal()[:, None],
    )
    np.testing.assert_array_equal(integers.get(), np.stack(expected, -1).astype(np.int64).astype(np.int32))
    exact = np.exp2(numbers) / np.sqrt(abs(numbers)) + np.maximum(numbers, words >> 28)
    np.testing.assert_allclose(floats.get(), exact, rtol=1e-6, atol=1e-6)


def test_an_unknown_instruction_is_refused():
    with pytest.raises(NotImplementedError, match="frobnicate"):
        Program(tally.ptx.replace("ret;", "frobnicate.b32 %r1, %r1;\nret;"))


def test_arguments_must_fit_the_parameters():
    with pytest.raises(KernelFault, match="do not fit"):
        Program(tally.ptx).launch(1, 32, [np.zeros(1, np.float32), np.int64(0), np.int32(0)])


def test_empty_arrays_are_poisoned(xp):
    assert np.isnan(xp.empty(5, "float32").get()).all()
    assert (xp.empty(5, "int32").get() > 2**30).all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, array: np.asarray(array),
        lambda xp, array: array + np.ones(3),
        lambda xp, array: np.ones(3) * array,
        lambda xp, array: array * (1, 2, 3),
        lambda xp, array: np.ones(3)[array > 0],
        lambda xp, array: xp.exp(np.ones(3)),
        lambda xp, array: xp.sum([1, 2]),
        lambda xp, array: xp.concatenate([array, np.ones(3)]),
        lambda xp, array: array.__setitem__(slice(None), np.ones(3)),
        lambda xp, array: array.argsort(kind="quicksort"),
        lambda xp, array: range(array.argmax()),
        lambda xp, array: np.insert(array, 0, 1),
        lambda xp, array: xp.repeat(array, xp.arange(3)),
        lambda xp, array: xp.divide(array, array, where=array > 0),
        lambda xp, array: range(xp.count_nonzero(array)),
        lambda xp, array: xp.errstate,
        lambda xp, array: array.ctypes,
    ],
)
def test_arrays_refuse_what_cupy_refuses(xp, mistake):
    with pytest.raises((TypeError, ValueError, AttributeError)):
        mistake(xp, xp.ones(3))


@pytest.mark.parametrize(
    ("library", "use"),
    [
        ("cublas", lambda xp, array: array @ array),
        ("cublas", lambda xp, array: array.dot(array)),
        ("cublas", lambda xp, array: np.matmul(array, array)),
        ("cublas", lambda xp, array: xp.einsum),
        ("curand", lambda xp, array: xp.random),
        ("cusolver", lambda xp, array: xp.linalg),
    ],
)
def test_a_call_into_a_library_that_the_extras_lack_is_refused(xp, monkeypatch, library, use):
    monkeypatch.setattr(libraries, "brought_by_the_extras", lambda _: False)
    with pytest.raises(ImportError, match=library):
        use(xp, xp.ones((2, 2)))


def test_selection_stays_on_the_device_and_sorts_stably(xp):
    values = xp.asarray(np.arange(100) % 2)
    meter.clear()
    results = xp.argsort(values), xp.median(values), xp.count_nonzero(values), xp.cumsum(values)[-1]
    assert not meter["waits"]
    assert [result.tolist() for result in results] == [[*range(0, 100, 2), *range(1, 100, 2)], 0.5, 50, 50]


def test_arrays_count_each_wait(xp):
    array = xp.ones(3)
    meter.clear()
    total = np.tanh(array * 2)[xp.arange(2)].sum()
    assert isinstance(total, xp.ndarray)
    assert not meter["waits"]
    float(total), bool(total), array.get(), array[array > 0], xp.flatnonzero(array)
    assert meter["waits"] == 5
