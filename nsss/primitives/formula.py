"""`@formula`: one Python function that serves NumPy, CPU kernels and CUDA kernels.

Called from Python, a formula is the function as written. Called from a Numba kernel, it runs once while
that kernel compiles, on `Traced` numbers, and leaves its arithmetic in the kernel as straight-line float32
code. So a formula may use any Python (loops, tuples, operators), as long as it never branches on a number.
It may branch on a `Static`, and the branch not taken then leaves no code at all.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from nsss.primitives.memory import TracedArray
from nsss.primitives.records import flatten
from nsss.primitives.traced import BOOL, FLOAT, INT, LANES, LONG, Traced, trace

Function = TypeVar("Function", bound=Callable[..., Any])

SCALARS = {BOOL: types.boolean, INT: types.int32, LONG: types.int64, FLOAT: types.float32}


class Lanes(types.Type):
    """Numba's name for a SIMD vector. Kernels only carry these from one formula to the next."""

    def __init__(self, scalar: types.Type) -> None:
        self.scalar = scalar
        super().__init__(f"Lanes[{scalar}]")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.scalar).get_value_type(), LANES))


class Static:
    """A Python object that a kernel is compiled for. The kernel carries nothing, and formulas get the object.

    It must be hashable, and its `str` must differ between any two that lead to different code.
    """


class StaticType(types.Tuple):
    """To Numba, a tuple of nothing."""

    key = None

    def __new__(cls, _: Static) -> "StaticType":
        return object.__new__(cls)

    def __init__(self, value: Static) -> None:
        super().__init__(())
        self.key, self.name = value, str(value)

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Cached kernels from two processes would otherwise share symbols, and run one another's code."""
        return self.name, ()

    def __unliteral__(self) -> "StaticType":
        return self


register_model(StaticType)(models.TupleModel)


def formula(function: Function) -> Function:
    """Let kernels call `function` on numbers, lanes, (named) tuples of those, and arrays (`TracedArray`)."""

    def emit(context: Any, builder: ir.IRBuilder, kinds: Sequence[types.Type], values: Sequence[Any]) -> Any:
        return function(*(_unwrap(context, builder, *pair) for pair in zip(kinds, values, strict=True)))

    @cache
    def result_type(kinds: tuple[types.Type, ...]) -> types.Type:
        """Numba asks for the type before it asks for code, so trace once into a throwaway function."""
        context = cpu_target.target_context
        builder = _scratch([context.get_value_type(kind) for kind in kinds])
        return _type_of(emit(context, builder, kinds, builder.function.args))

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: tuple[types.Type, ...], kws: dict[str, types.Type]) -> Any:
            kinds = tuple(types.unliteral(kind) for kind in args)
            return None if kws else result_type(kinds)(*kinds)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[Any]) -> ir.Value:
        if not builder.module.triple.startswith("nvptx"):
            # Unless asked, LLVM spills vectors across cache lines, and speed varies from run to run.
            builder.function.attributes.alignstack = 4 * LANES
            builder.function.attributes.add("nounwind")  # llvmlite prints no attribute without a plain one
        return _wrap(context, builder, signature.return_type, emit(context, builder, signature.args, values))

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


def traced_code(function: Callable[..., Any], floats: int) -> str:
    """What a function of so many floats leaves in a kernel, as text."""
    builder = _scratch([FLOAT] * floats)
    results = flatten(function(*(Traced(builder, value) for value in builder.function.args)))
    return "\n".join(map(str, [*(trace(builder, result).value for result in results), builder.function]))


def _scratch(arguments: Sequence[ir.Type]) -> ir.IRBuilder:
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), arguments), "scratch")
    return ir.IRBuilder(function.append_basic_block())


def _unwrap(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> Any:
    """A kernel's value, as the Python object that a formula works on."""
    if isinstance(kind, StaticType):
        return kind.key
    if isinstance(kind, types.BaseTuple):
        members = cgutils.unpack_tuple(builder, value, len(kind))
        items = [_unwrap(context, builder, *pair) for pair in zip(kind, members, strict=True)]
        return kind.instance_class(*items) if isinstance(kind, types.BaseNamedTuple) else tuple(items)
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, value).data
        return TracedArray(builder, data, context.get_data_type(kind.dtype))
    if isinstance(kind, types.CPointer):
        return TracedArray(builder, value, context.get_data_type(kind.dtype))
    if kind == types.float64:
        value = builder.fptrunc(value, FLOAT)
    elif isinstance(kind, types.Integer) and kind.bitwidth < INT.width:
        value = builder.sext(value, INT) if kind.signed else builder.zext(value, INT)
    return Traced(builder, value)


def _type_of(result: Any) -> types.Type:
    if result is None:
        return types.none
    if isinstance(result, Static):
        return StaticType(result)
    if isinstance(result, tuple):
        return types.BaseTuple.from_types([_type_of(item) for item in result], type(result))
    number = trace(None, result)
    return Lanes(SCALARS[number.element]) if number.is_lanes else SCALARS[number.element]


def _wrap(context: Any, builder: ir.IRBuilder, kind: types.Type, result: Any) -> ir.Value:
    """A formula's result, as the kernel's value."""
    if result is None:
        return context.get_dummy_value()
    if isinstance(result, Static):
        return context.make_tuple(builder, kind, [])
    if isinstance(result, tuple):
        members = [_wrap(context, builder, *pair) for pair in zip(kind, result, strict=True)]
        return context.make_tuple(builder, kind, members)
    return trace(builder, result).value
