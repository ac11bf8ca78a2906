"""Splits texts at white space, so that the work on a word is done once for many texts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from labelsieve.streams.sequences import in_parts

_CHARACTERS_AT_ONCE = 200_000


class Chunks(NamedTuple):
    distinct: list[str]
    """In folded case."""
    by_text: list[list[int]]
    """Indices of those."""


def split_in_groups(texts: Sequence[str]) -> Iterator[tuple[int, Chunks]]:
    """Each group comes with the index of its first text."""
    first = 0
    for group in in_parts(texts, len, _CHARACTERS_AT_ONCE):
        indices: defaultdict[str, int] = defaultdict(count().__next__)
        by_text = [list(map(indices.__getitem__, text.casefold().split())) for text in group]
        yield first, Chunks(list(indices), by_text)
        first += len(group)
