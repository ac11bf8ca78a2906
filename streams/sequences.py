"""Samples and parts of sequences that are too long to take whole."""

import random
from collections.abc import Callable, Iterator, Sequence


class Reservoir[Item]:
    """A uniform sample."""

    def __init__(self, size: int, seed: int) -> None:
        self._size = size
        self._random = random.Random(seed)
        self._kept: list[tuple[int, Item]] = []
        self.seen = 0

    def extend(self, items: Sequence[Item]) -> None:
        """It takes out of the sequence only those that it keeps."""
        for index, number in enumerate(range(self.seen, self.seen + len(items))):
            if number < self._size:
                self._kept.append((number, items[index]))
            elif (place := self._random.randrange(number + 1)) < self._size:
                self._kept[place] = number, items[index]
        self.seen += len(items)

    def items(self) -> list[Item]:
        """In the order in which they came."""
        return [item for _, item in sorted(self._kept, key=lambda pair: pair[0])]


def in_parts[Item](items: Sequence[Item], size_of: Callable[[Item], int], size: int) -> Iterator[Sequence[Item]]:
    """Each part ends with the item that makes it `size` or larger."""
    start = total = 0
    for stop, item in enumerate(items, 1):
        total += size_of(item)
        if total >= size or stop == len(items):
            yield items[start:stop]
            start, total = stop, 0
