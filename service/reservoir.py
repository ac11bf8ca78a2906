"""A uniform sample of a sequence of unknown length."""

import random
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Reservoir(Generic[Item]):
    def __init__(self, size: int, seed: int) -> None:
        self._size = size
        self._random = random.Random(seed)
        self._kept: list[tuple[int, Item]] = []
        self.seen = 0

    def add(self, item: Item) -> None:
        if self.seen < self._size:
            self._kept.append((self.seen, item))
        elif (place := self._random.randrange(self.seen + 1)) < self._size:
            self._kept[place] = self.seen, item
        self.seen += 1

    def items(self) -> list[Item]:
        """In the order in which they came."""
        return [item for _, item in sorted(self._kept, key=lambda pair: pair[0])]
