"""Cuts a long list into parts of a bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def in_parts(items: Sequence[Item], size_of: Callable[[Item], int], size: int) -> Iterator[Sequence[Item]]:
    """Each part ends with the item that makes it `size` or larger."""
    start = total = 0
    for stop, item in enumerate(items, 1):
        total += size_of(item)
        if total >= size or stop == len(items):
            yield items[start:stop]
            start, total = stop, 0
