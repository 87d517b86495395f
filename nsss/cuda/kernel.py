"""`@kernel`: a function's annotations give its signature, and its first launch compiles it."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints
from weakref import WeakKeyDictionary

import numpy as np
from numba.cuda import types

from nsss.cuda import cache, compiler, runtime
from nsss.primitives import Real, flatten

SCALARS = {int: types.int32, float: types.float32, Real: types.float32}


class Kernel:
    def __init__(
        self, function: Callable[..., None], threads: int, registers: int = 0, variant: str = ""
    ) -> None:
        if function.__closure__ and not variant:
            raise TypeError(f"{function.__name__} uses its factory's variables, so it needs a `variant`")
        self.function, self.threads, self.registers, self.variant = function, threads, registers, variant
        self.name = function.__name__
        self._stem = cache.stem_of(function, (threads, registers, variant))
        self._signature = _types_of_members(function)
        self._converters = [_converter(leaf) for leaf in _leaves(self._signature)]
        self._loaded: WeakKeyDictionary[runtime.Gpu, runtime.Launch] = WeakKeyDictionary()

    @cached_property
    def ptx(self) -> str:
        def make() -> bytes:
            return compiler.to_ptx(self.function, self._signature, self.threads, self.registers).encode()

        return cache.cached_file(f"{self._stem}.ptx", make).read_text()

    def cubin(self, architecture: int) -> Path:
        name = f"{self._stem}.sm_{architecture}.cubin"
        return cache.cached_file(name, lambda: compiler.assemble(self.ptx, architecture).cubin)

    def load(self) -> runtime.Launch:
        gpu = runtime.gpu()
        if gpu not in self._loaded:
            self._loaded[gpu] = gpu.load(self.cubin(gpu.architecture), self.name)
        return self._loaded[gpu]

    def launch(self, blocks: int, *arguments: Any) -> None:
        """Queue the kernel and return at once."""
        values = [convert(leaf) for convert, leaf in zip(self._converters, flatten(arguments), strict=True)]
        if blocks:  # CuPy would round an empty grid up to one block
            self.load()((blocks,), (self.threads,), tuple(values))

    def launch_over(self, items: int, *arguments: Any) -> None:
        """With a thread for each item. The last block may have some to spare."""
        self.launch(blocks_for(items, self.threads), *arguments)


def kernel(threads: int, registers: int = 0, variant: str = "") -> Callable[[Callable[..., None]], Kernel]:
    """Parameters may be `Floats`, `Ints`, `int`, `float`, `Real` or NamedTuples of them. All are 32-bit.

    The kernels that a factory makes from one function differ in `variant`, which names all that it fixes.
    """
    return lambda function: Kernel(function, threads, registers, variant)


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)


def _types_of_members(owner: Any) -> list[Any]:
    hints = get_type_hints(owner, include_extras=True)
    return [_type_of(hint) for name, hint in hints.items() if name != "return"]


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


def _converter(parameter: Any) -> Callable[[Any], Any]:
    """The driver copies bytes without looking, so this is where a wrong argument is caught."""
    if not isinstance(parameter, types.CPointer):
        return np.dtype(parameter.name).type
    dtype = np.dtype(parameter.dtype.name)

    def checked(array: Any) -> Any:
        if isinstance(array, np.ndarray) or array.dtype != dtype or not array.flags.c_contiguous:
            raise TypeError(
                f"expected a contiguous {dtype} array on the GPU, not {type(array)} of {array.dtype}"
            )
        return array

    return checked
