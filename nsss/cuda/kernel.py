"""`@kernel`: a function's annotations give its signature, and its first launch compiles it."""

import functools
from collections.abc import Callable
from typing import Any, get_type_hints

import numpy as np
from numba.cuda import types

from nsss.cuda import cache, compiler, runtime
from nsss.primitives import Real, Static
from nsss.primitives.formula import StaticType

SCALARS = {int: types.int32, float: types.float32, Real: types.float32}
STRUCT_CODES = {types.int32: "i", types.float32: "f"}


class Kernel:
    def __init__(
        self, function: Callable[..., None], threads: int, registers: int = 0, variant: Static | None = None
    ) -> None:
        self.function, self.threads, self.registers, self.name = (
            function,
            threads,
            registers,
            function.__name__,
        )
        self.stem = cache.stem_of(function, (threads, registers, str(variant)))
        launched = _types_of_members(function, skipped=bool(variant))
        self._signature = [StaticType(variant), *launched] if variant else launched
        self._flatten, leaves = _flattener(launched), _leaves(launched)
        self._layout = "".join(STRUCT_CODES.get(leaf, "P") for leaf in leaves)
        self._arrays = [
            (place, np.dtype(leaf.dtype.name))
            for place, leaf in enumerate(leaves)
            if isinstance(leaf, types.CPointer)
        ]
        self._loaded_on: runtime.Gpu | None = None
        self._launcher: runtime.Launcher

    @functools.cached_property
    def ptx(self) -> str:
        def make() -> bytes:
            return compiler.to_ptx(self.function, self._signature, self.threads, self.registers).encode()

        return cache.cached(f"{self.stem}.ptx", make).decode()

    def cubin(self, architecture: int) -> bytes:
        name = f"{self.stem}.sm_{architecture}.cubin"
        return cache.cached(name, lambda: compiler.assemble(self.ptx, architecture).cubin)

    def launch(self, blocks: int, *arguments: Any) -> None:
        """Queue the kernel and return at once. A step does this some thirty times, so it is kept lean."""
        gpu, values = runtime.gpu(), self._flatten(*arguments)
        on_gpu = gpu.xp.ndarray
        for place, dtype in self._arrays:  # the driver takes any address, so a wrong array is caught here
            array = values[place]
            if not isinstance(array, on_gpu) or array.dtype != dtype or not array.flags.c_contiguous:
                raise TypeError(f"argument {place} of {self.name} is no contiguous {dtype} array on the GPU")
            values[place] = array.data.ptr
        if blocks:  # the driver refuses an empty grid
            if self._loaded_on is not gpu:
                self._launcher = gpu.load(self.cubin(gpu.architecture), self.name, self.threads, self._layout)
                self._loaded_on = gpu
            self._launcher.launch(blocks, values)

    def launch_over(self, items: int, *arguments: Any) -> None:
        """With a thread for each item. The last block may have some to spare."""
        self.launch(ceil_div(items, self.threads), *arguments)


def kernel(threads: int, registers: int = 0) -> Callable[[Callable[..., None]], Kernel]:
    """Parameters may be `Floats`, `Ints`, `int`, `float`, `Real` or NamedTuples of them. All are 32-bit."""
    return lambda function: Kernel(function, threads, registers)


def specialised(threads: int, registers: int = 0) -> Callable[[Any], Callable[[Static], Kernel]]:
    """As `kernel`, compiled for each value of the first parameter: `name(variant).launch(blocks, ...)`."""
    return lambda function: functools.cache(functools.partial(Kernel, function, threads, registers))


def ceil_div(items: int, each: int) -> int:
    return -(-items // each)


def _types_of_members(owner: Any, skipped: int = 0) -> list[Any]:
    hints = get_type_hints(owner, include_extras=True)
    return [_type_of(hint) for name, hint in list(hints.items())[skipped:] if name != "return"]


def _type_of(hint: Any) -> Any:
    if hint in SCALARS:
        return SCALARS[hint]
    if hasattr(hint, "__metadata__"):
        return hint.__metadata__[0]
    return types.BaseTuple.from_types(_types_of_members(hint), hint)


def _leaves(members: Any) -> list[Any]:
    """Numba passes a tuple as its members, in order."""
    return [
        leaf for kind in members for leaf in (_leaves(kind) if isinstance(kind, types.BaseTuple) else [kind])
    ]


def _flattener(signature: list[Any]) -> Callable[..., list[Any]]:
    """`flatten` for one signature, as a single assignment such as `a0, (a1, a2) = arguments`.

    Walking the tuples at every launch would be a third of the host's work in a step.
    """
    names = [f"a{place}" for place in range(len(_leaves(signature)))]
    unused = iter(names)

    def pattern(kind: Any) -> str:
        if isinstance(kind, list | types.BaseTuple):
            return f"[{', '.join(map(pattern, kind))}]"
        return next(unused)

    scope: dict[str, Any] = {}
    exec(f"def flatten(*arguments): {pattern(signature)} = arguments; return [{', '.join(names)}]", scope)
    return scope["flatten"]
