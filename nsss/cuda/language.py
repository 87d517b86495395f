"""What kernels are written in: typed pointers, shared memory, 16-byte accesses and warp operations.

Kernels take bare pointers rather than Numba arrays, which cost seven parameters each and test every index
for a negative value. Numba widens integer arithmetic to 64 bits; `int32(...)` around a result undoes that.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, nvvmutils, types
from numba.cuda.extending import intrinsic, register_jitable

if not hasattr(np, "row_stack"):  # NumPy 2.5 dropped this alias, and numba-cuda's first compilation needs it
    np.__dict__["row_stack"] = np.vstack

Floats: TypeAlias = Annotated[Any, types.CPointer(types.float32)]
Ints: TypeAlias = Annotated[Any, types.CPointer(types.int32)]
Function = TypeVar("Function", bound=Callable[..., Any])

int32: Callable[[Any], int] = np.int32  # type: ignore[assignment]
float32: Callable[[Any], float] = np.float32  # type: ignore[assignment]

WARP = 32
WHOLE_WARP = -1  # the mask of all lanes
SHARED_ADDRESS_SPACE = 3
QUAD = [ir.Constant(ir.IntType(32), place) for place in range(4)]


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
def lane_index() -> int:
    return int32(thread_index() & (WARP - 1))


@device
def warp_index() -> int:
    return int32(thread_index() >> 5)


@device
def ballot(vote: bool) -> int:
    """A bit for each lane of the warp whose vote is true."""
    return int32(cuda.ballot_sync(WHOLE_WARP, vote))


@device
def lowest_bit(mask: int) -> int:
    return int32(cuda.ffs(int32(mask)) - 1)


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
    """`array[index] += amount`, safe among threads. It returns nothing, so the thread need not wait for it."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        address = builder.gep(values[0], [values[1]])
        if array.dtype == types.float32:
            builder.call(nvvmutils.declare_atomic_add_float32(builder.module), [address, values[2]])
        else:
            builder.atomic_rmw("add", address, values[2], "monotonic")
        return context.get_dummy_value()

    return types.none(array, types.intp, array.dtype), generate


def _quad_at(builder: ir.IRBuilder, array: ir.Value, index: ir.Value) -> ir.Value:
    return builder.gep(builder.bitcast(array, ir.VectorType(array.type.pointee, 4).as_pointer()), [index])


@intrinsic
def load_quad(_: Any, array: Any, index: Any) -> Any:
    """The four numbers from `array[4 * index]` on, in one instruction."""
    quad = types.UniTuple(array.dtype, 4)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        vector = builder.load(_quad_at(builder, *values), align=16)
        return context.make_tuple(builder, quad, [builder.extract_element(vector, place) for place in QUAD])

    return quad(array, types.intp), generate


@intrinsic
def store_quad(_: Any, array: Any, index: Any, quad: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        address = _quad_at(builder, values[0], values[1])
        vector = ir.Constant(address.type.pointee, ir.Undefined)
        for place, number in zip(QUAD, cgutils.unpack_tuple(builder, values[2]), strict=True):
            vector = builder.insert_element(vector, number, place)
        builder.store(vector, address, align=16)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.UniTuple(array.dtype, 4)), generate
