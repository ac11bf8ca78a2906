"""Vectors for strings that need no vocabulary: hashed n-grams for text, and codes for categories."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.encoding.chunks import split_in_groups

TEXT_COLUMNS = 1024
CODE_COLUMNS = 256

_LONGEST_GRAM = 4
_TEXTS_AT_ONCE = 128
_CODE_POSITIONS = 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SPACE = ord(" ")
_WORD_OR_SIGN = re.compile(r"\w+|\S")
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)
_CODE, _DIGIT = re.compile(r"[\w.:+-]+"), re.compile(r"[0-9]")
_SHORT_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,4}(?![0-9])")


def hash_texts(texts: Sequence[str], out: NDArray[np.float32], numbers: bool = True) -> None:
    """Write a unit row for each text, from the character n-grams of its words. This works in any script.

    All digits count as 0, which keeps the shape of a phone number or a price. With `numbers`, each short number also
    counts as itself and as its size, such as 404 and 4##.
    """
    _hash(texts, partial(_words, numbers=numbers), out)


def hash_codes(texts: Sequence[str], out: NDArray[np.float32]) -> None:
    """As `hash_texts`, for the words that hold a digit. Their starts count most, as in a phone number or an address."""
    _hash(texts, _codes, out)


def _words(chunk: str, numbers: bool) -> str:
    if chunk.isalpha():
        return f" {chunk} "
    words = _WORD_OR_SIGN.findall(chunk.translate(_DIGITS_ALIKE))
    for number in _SHORT_NUMBER.findall(chunk) if numbers else ():
        words += number, number[0].ljust(len(number), "#")
    return f" {' '.join(words)} "


def _codes(chunk: str) -> str:
    return f" {' '.join(f'{word} {word[:3]} {word[:6]}' for word in _CODE.findall(chunk) if _DIGIT.search(word))} "


def _hash(texts: Sequence[str], spaced: Callable[[str], str], out: NDArray[np.float32]) -> None:
    for first, chunks in split_in_groups(texts):
        grams = _grams(list(map(spaced, chunks.distinct)))
        packed = [b"".join(map(grams.__getitem__, own)) for own in chunks.by_text]
        for start in range(0, len(packed), _TEXTS_AT_ONCE):
            part = packed[start : start + _TEXTS_AT_ONCE]
            bits = np.frombuffer(b"".join(part), np.uint16)
            places = np.repeat(np.arange(len(part)) * TEXT_COLUMNS, [len(each) // 2 for each in part])
            counts = np.zeros((len(part), TEXT_COLUMNS), np.float32)
            np.add.at(counts.ravel(), places + bits % TEXT_COLUMNS, (bits >> 15).astype(np.float32) * 2 - 1)
            # The square root keeps a repeated word from drowning the rest.
            sizes = np.abs(counts)
            sizes /= np.maximum(sizes.sum(axis=1, keepdims=True), 1)
            np.copysign(np.sqrt(sizes, out=sizes), counts, out=out[first + start : first + start + len(part)])


def _grams(spaced: Sequence[str]) -> list[bytes]:
    """For each string, two bytes of hash for each n-gram that lies within a word."""
    characters = np.frombuffer(f"{''.join(spaced)}{' ' * _LONGEST_GRAM}".encode("utf-32-le", "replace"), "<u4")
    characters, count = characters.astype(np.uint64), len(characters) - _LONGEST_GRAM
    is_space, hashes = characters == _SPACE, characters[:count] * _MIXER
    bits, in_word = np.empty((count, _LONGEST_GRAM - 1), np.uint16), np.empty((count, _LONGEST_GRAM - 1), np.bool_)
    for last in range(1, _LONGEST_GRAM):
        hashes = (hashes ^ (hashes >> 29) ^ characters[last : count + last]) * _MIXER
        bits[:, last - 1] = hashes >> 48
        in_word[:, last - 1] = (
            in_word[:, last - 2] & ~is_space[last - 1 : count + last - 1]
            if last > 1
            else ~(is_space[:count] & is_space[1 : count + 1])
        )
    ends = (2 * in_word.sum(axis=1).cumsum()[np.cumsum(list(map(len, spaced)), dtype=np.int64) - 1]).tolist()
    packed = bits[in_word].tobytes()
    return [packed[start:end] for start, end in pairwise([0, *ends])]


def hash_tags(tags: Sequence[Sequence[str]], out: NDArray[np.float32]) -> None:
    """Write a row of about unit norm for each list of tags.

    A tag sets several signed columns, so that any two have nearly orthogonal codes however many there are.
    """
    digests = b"".join(
        hashlib.blake2b(tag.encode(errors="replace"), digest_size=2 * _CODE_POSITIONS).digest()
        for row in tags
        for tag in row
    )
    bits = np.frombuffer(digests, "<u2").astype(np.int64)
    entries = np.array([len(row) for row in tags], np.int64) * _CODE_POSITIONS
    rows = np.repeat(np.arange(len(tags)), entries)
    np.add.at(out, (rows, bits % CODE_COLUMNS), (((bits >> 15) * 2 - 1) / np.sqrt(entries[rows])).astype(np.float32))
