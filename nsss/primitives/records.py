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


def size_of(kind: type) -> int:
    """How many numbers a named tuple of this kind holds."""
    return len(flatten(unflatten(kind, itertools.count())))


def unflatten(kind: type[Record], numbers: Iterable[Any]) -> Record:
    """The named tuple whose `flatten` gives `numbers`. It takes from an iterator only as many as it needs."""
    return _take(kind, iter(numbers))


def _take(kind: Any, numbers: Iterator[Any]) -> Any:
    if not hasattr(kind, "_fields"):
        return next(numbers)
    return kind(*[_take(field, numbers) for field in kind.__annotations__.values()])
