"""Passages that many texts share, such as a footer or the fixed parts of a template.

Left in, they would outweigh what each text says, and make all texts look like copies.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix
from typing import NamedTuple

from labelsieve.streams.encoding.excerpts import LONGEST_EXCERPT

_SHORTEST = 10
_FEWEST_TEXTS = 5
_LEAST_BURDEN = 4.0
"""The characters that a passage must add to the average text."""
_MOST_PASSAGES, _MOST_TRIES = 48, 2000
_AGREEMENT = 0.9
_WORD_START = re.compile(r"\b\w")


class Passage(NamedTuple):
    text: str
    share: float
    """Of the distinct texts."""

    @property
    def stand_in(self) -> str:
        """Two made-up words, so that labels can still show that it matters which template a text has."""
        if self.share > _AGREEMENT:
            return " "
        letters = "".join(chr(97 + byte % 26) for byte in hashlib.blake2b(self.text.encode(errors="replace")).digest())
        return f" {letters[:7]} {letters[7:14]} "


def find_passages(texts: Sequence[str]) -> list[Passage]:
    """In the order in which to take them out. Copies of one text count once."""
    texts = list(dict.fromkeys(text[:LONGEST_EXCERPT] for text in texts))
    seeds: Counter[str] = Counter()
    for text in texts:
        starts = (found.start() for found in _WORD_START.finditer(text, 0, len(text) - _SHORTEST + 1))
        seeds.update(dict.fromkeys(text[start : start + _SHORTEST] for start in starts).keys())
    passages: list[Passage] = []
    for seed, count in seeds.most_common(_MOST_TRIES):
        if count < _FEWEST_TEXTS or len(passages) == _MOST_PASSAGES:
            break
        parts = [text.partition(seed) for text in texts if seed in text]
        if len(parts) < _FEWEST_TEXTS:
            continue
        before, after = _shared_start([part[0][::-1] for part in parts]), _shared_start([part[2] for part in parts])
        whole = (before[::-1] + seed + after).strip("\0")
        passage = Passage(whole, sum(whole in text for text in texts) / len(texts))
        if len(whole) * passage.share >= _LEAST_BURDEN and len(whole) > len(passage.stand_in):
            passages.append(passage)
            # Each gap gets a mark of its own, so that no later passage reaches across it.
            texts = [text.replace(whole, f"\0{row % 10}\0") for row, text in enumerate(texts)]
    return passages


def without(passages: Sequence[Passage], texts: list[str], stand_ins: bool) -> list[str]:
    for passage in passages:
        replacement = passage.stand_in if stand_ins else " "
        texts = [text[:LONGEST_EXCERPT].replace(passage.text, replacement) for text in texts]
    return texts


def misses_much(known: Sequence[Passage], newer: Sequence[Passage]) -> bool:
    """Whether `known` leaves clearly more in the texts than `newer` does. Two samples never agree exactly."""
    left = without(known, [passage.text for passage in newer], stand_ins=False)
    return any(len(text) * passage.share >= 5 * _LEAST_BURDEN for text, passage in zip(left, newer, strict=True))


def _shared_start(texts: Sequence[str]) -> str:
    """The longest one that nearly all of the texts have."""
    ordered, count = sorted(texts), int(_AGREEMENT * len(texts)) + 1
    return max(map(commonprefix, zip(ordered, ordered[count - 1 :], strict=False)), key=len)
