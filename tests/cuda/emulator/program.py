"""A kernel's PTX, compiled for the host and launched over NumPy arrays."""

import ctypes
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from tests.cuda.emulator import memory, scheduler
from tests.cuda.emulator.instructions import execute
from tests.cuda.emulator.parser import parse
from tests.cuda.emulator.state import ARRAY, GLOBAL_BITS, MACHINE, MAX_ARRAYS, WARP, Fault, Slot
from tests.cuda.emulator.translator import Translator

ALLOCATION_ALIGNMENT = 256
RESUME = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


class KernelFault(Exception):
    """Something that crashes a GPU, hangs it or gives results that change from run to run."""


def _compile(text):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=0, jit=True
    )
    module = llvm.parse_assembly(text)
    module.verify()
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    return engine


def _offset_in_allocation(array):
    owner = array.base if isinstance(array.base, np.ndarray) else array
    return (array.ctypes.data - owner.ctypes.data) % ALLOCATION_ALIGNMENT


class AddressSpace:
    """The only memory that a launch may touch: the arrays among its arguments, and its shared arrays."""

    def __init__(self, shared_sizes):
        self.table = np.zeros(2 * MAX_ARRAYS, ARRAY)  # number 0 stays empty in both halves
        self.words = 0
        self.mapped = []
        self.shared = [np.empty(size, np.uint8) for size in shared_sizes]
        for number, array in enumerate(self.shared, 1):
            self._enter(MAX_ARRAYS + number, array, 0)

    def _enter(self, row, array, start):
        self.table[row] = array.ctypes.data, start, start + array.nbytes, self.words
        self.words += -(-array.nbytes // 4)

    def map(self, array):
        """The array's address as the kernel sees it, as well aligned as it would be on a GPU."""
        start = _offset_in_allocation(array)
        for number, other in enumerate(self.mapped, 1):
            if (other.ctypes.data, other.nbytes) == (array.ctypes.data, array.nbytes):
                return number << GLOBAL_BITS | start
            if np.may_share_memory(array, other):
                raise NotImplementedError("arguments that overlap would hide races")
        self.mapped.append(array)
        self._enter(len(self.mapped), array, start)
        return len(self.mapped) << GLOBAL_BITS | start


class Program:
    def __init__(self, ptx):
        self.ptx, self.entry = ptx, parse(ptx)
        translator = Translator(self.entry)
        self._engine = _compile(translator.translate(execute))
        self._resume = RESUME(self._engine.get_function_address("resume"))
        self._words_per_thread = translator.words

    def launch(self, blocks, threads, arguments):
        """Arguments are NumPy arrays and NumPy scalars. Returns the global bytes of each kind of `Access`."""
        if threads > self.entry.max_threads or threads % WARP or not 0 < blocks < 2**31:
            raise KernelFault(f"{self.entry.name}: cannot launch {blocks} blocks of {threads} threads")
        sizes = [64 if isinstance(argument, np.ndarray) else 8 * argument.nbytes for argument in arguments]
        if sizes != list(self.entry.parameter_bits.values()):
            raise KernelFault(f"{self.entry.name}: arguments of {sizes} bits do not fit its parameters")

        space = AddressSpace(self.entry.shared_bytes.values())
        parameters = [
            space.map(argument)
            if isinstance(argument, np.ndarray)
            else int.from_bytes(argument.tobytes(), "little")
            for argument in arguments
        ]
        machine = np.zeros(1, MACHINE)
        history = np.zeros(space.words * memory.HISTORY_PER_WORD, np.int32)
        addresses = [array.ctypes.data for array in (machine, space.table, history)]
        context = np.array([*addresses, memory.access.address, *parameters], np.uint64)
        rows = np.zeros((threads, self._words_per_thread), np.int64)
        rows[:, Slot.THREADS], rows[:, Slot.BLOCKS] = threads, blocks

        scheduler.run_grid(machine, rows, blocks, self._resume, context.ctypes.data)
        if fault := Fault(machine["fault"][0]):
            raise KernelFault(self._describe(fault, rows[machine["faulty_thread"][0]]))
        return machine["traffic"][0]

    def _describe(self, fault, thread):
        line = thread[Slot.LINE]
        text = " ".join(self.ptx.splitlines()[line - 1].split())
        return (
            f"{self.entry.name}: {fault.name.lower().replace('_', ' ')} in block {thread[Slot.BLOCK]}, "
            f"thread {thread[Slot.THREAD]}, PTX line {line}: {text}"
        )


@cache
def program_of(ptx):
    return Program(ptx)
