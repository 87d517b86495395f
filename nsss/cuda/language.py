"""What kernels are written in: typed pointers, shared memory, votes and atomics.

Kernels take bare pointers rather than Numba arrays, which cost seven parameters each and test every index
for a negative value. Numba widens integer arithmetic to 64 bits; `int32(...)` around a result undoes that.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic, register_jitable

Floats: TypeAlias = Annotated[Any, types.CPointer(types.float32)]
Ints: TypeAlias = Annotated[Any, types.CPointer(types.int32)]
Function = TypeVar("Function", bound=Callable[..., Any])

int32: Callable[[Any], int] = np.int32  # type: ignore[assignment]
float32: Callable[[Any], float] = np.float32  # type: ignore[assignment]

WARP, WARP_BITS = 32, 5
WHOLE_WARP = -1  # the mask of all lanes
GLOBAL_ADDRESS_SPACE, SHARED_ADDRESS_SPACE = 1, 3


def device(function: Function) -> Function:
    """Let kernels call a function. It is inlined, and compiled with fast maths as they are."""
    return register_jitable(fastmath=True, forceinline=True)(function)


@device
def thread_index() -> int:
    return int32(cuda.threadIdx.x)


@device
def block_index() -> int:
    return int32(cuda.blockIdx.x)


@device
def grid_index() -> int:
    return int32(block_index() * cuda.blockDim.x + thread_index())


@device
def lane_index() -> int:
    return int32(thread_index() & (WARP - 1))


@device
def warp_index() -> int:
    return int32(thread_index() >> WARP_BITS)


@device
def ballot(vote: bool) -> int:
    """A bit for each lane of the warp whose vote is true."""
    return int32(cuda.ballot_sync(WHOLE_WARP, vote))


@device
def lowest_bit(mask: int) -> int:
    return int32(cuda.ffs(int32(mask)) - 1)


@intrinsic
def divide(_: Any, dividend: Any, divisor: Any) -> Any:
    """`divmod` in 32 bits for numbers that are not negative, without the branches of Python's rules."""
    pair = types.UniTuple(types.int32, 2)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return context.make_tuple(builder, pair, [builder.udiv(*values), builder.urem(*values)])

    return pair(types.int32, types.int32), generate


def _allocator(place: Callable[[ir.IRBuilder, ir.Type], ir.Value]) -> Any:
    @intrinsic
    def allocate(_: Any, length: Any, scalar: Any) -> Any:
        if not isinstance(length, types.IntegerLiteral):
            return None
        pointer = types.CPointer(scalar.instance_type)

        def generate(context: Any, builder: ir.IRBuilder, *_: Any) -> ir.Value:
            element = context.get_data_type(pointer.dtype)
            array = place(builder, ir.ArrayType(element, length.literal_value))
            return builder.bitcast(array, element.as_pointer())

        return pointer(length, scalar), generate

    return allocate


def _in_shared_memory(builder: ir.IRBuilder, array: ir.Type) -> ir.Value:
    name = builder.module.get_unique_name("shared")
    variable = cgutils.add_global_variable(builder.module, array, name, SHARED_ADDRESS_SPACE)
    variable.linkage, variable.align, variable.initializer = "internal", 16, ir.Constant(array, ir.Undefined)
    return builder.addrspacecast(variable, array.as_pointer())


# Both are called as (length, float32 or int32), with a constant length.
shared_array = _allocator(_in_shared_memory)
register_array = _allocator(cgutils.alloca_once)  # stays in registers if only unrolled loops index it


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """`array[index] += amount`, safe among threads.

    Integers return what was there before. Floats return nothing, and must be in global memory.
    """
    floats = array.dtype == types.float32

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        address = builder.gep(values[0], [values[1]])
        if not floats:
            return builder.atomic_rmw("add", address, values[2], "monotonic")
        signature = ir.FunctionType(ir.VoidType(), [ir.IntType(64), ir.FloatType()])
        address = builder.addrspacecast(address, ir.FloatType().as_pointer(GLOBAL_ADDRESS_SPACE))
        operands = [builder.ptrtoint(address, ir.IntType(64)), values[2]]
        builder.asm(signature, "red.global.add.f32 [$0], $1;", "l,f", operands, side_effect=True)
        return context.get_dummy_value()

    return (types.none if floats else array.dtype)(array, types.intp, array.dtype), generate
