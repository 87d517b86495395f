"""Nested named tuples of numbers, to and from the flat order in which memory holds them."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Record = TypeVar("Record")


def flatten(record: Any) -> list[Any]:
    """The numbers in a nest of tuples, depth first."""
    if not isinstance(record, tuple):
        return [record]
    numbers = []
    for item in record:
        if isinstance(item, tuple):
            numbers += flatten(item)
        else:
            numbers.append(item)
    return numbers


def size_of(kind: type, multiple: int = 1) -> int:
    """How many numbers a named tuple of this kind holds, rounded up to a multiple."""
    size = len(flatten(unflatten(kind, itertools.count())))
    return size + -size % multiple


def shaped_like(nest: Any, numbers: Iterator[Any]) -> Any:
    """`unflatten` by example, for nests with plain tuples in them."""
    if not isinstance(nest, tuple):
        return next(numbers)
    items = [shaped_like(item, numbers) for item in nest]
    return type(nest)(*items) if hasattr(nest, "_fields") else tuple(items)


def unflatten(kind: type[Record], numbers: Iterable[Any]) -> Record:
    """The named tuple whose `flatten` gives `numbers`. It takes from an iterator only as many as it needs."""
    return _take(kind, iter(numbers))


def _take(kind: Any, numbers: Iterator[Any]) -> Any:
    if not hasattr(kind, "_fields"):
        return next(numbers)
    return kind(*[_take(field, numbers) for field in kind.__annotations__.values()])
