"""A uniform sample of a sequence of unknown length."""

import random
from collections.abc import Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Reservoir(Generic[Item]):
    def __init__(self, size: int, seed: int) -> None:
        self._size = size
        self._random = random.Random(seed)
        self._kept: list[tuple[int, Item]] = []
        self.seen = 0

    def add(self, item: Item) -> None:
        self.extend([item])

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
