"""Vectors for strings that need no vocabulary: hashed n-grams for text, and codes for categories."""

import hashlib
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

TEXT_COLUMNS = 1024
CODE_COLUMNS = 256

_SHORTEST_GRAM, _LONGEST_GRAM = 2, 4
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
    _hash([_words(text, numbers) for text in texts], out)


def hash_codes(texts: Sequence[str], out: NDArray[np.float32]) -> None:
    """As `hash_texts`, for the words that hold a digit. Their starts count most, as in a phone number or an address."""
    codes = ([word for word in _CODE.findall(text.casefold()) if _DIGIT.search(word)] for text in texts)
    _hash([f" {' '.join(f'{word} {word[:3]} {word[:6]}' for word in words)} " for words in codes], out)


def _hash(spaced: Sequence[str], out: NDArray[np.float32]) -> None:
    for start in range(0, len(spaced), _TEXTS_AT_ONCE):
        counts = _count_grams(spaced[start : start + _TEXTS_AT_ONCE])
        # The square root keeps a repeated word from drowning the rest.
        sizes = np.abs(counts)
        sizes /= np.maximum(sizes.sum(axis=1, keepdims=True), 1)
        np.copysign(np.sqrt(sizes), counts, out=out[start : start + _TEXTS_AT_ONCE])


def _words(text: str, numbers: bool) -> str:
    text = text.casefold()
    words = _WORD_OR_SIGN.findall(text.translate(_DIGITS_ALIKE))
    for number in _SHORT_NUMBER.findall(text) if numbers else ():
        words += number, number[0].ljust(len(number), "#")
    return f" {' '.join(words)} "


def _count_grams(spaced: Sequence[str]) -> NDArray[np.float32]:
    characters = np.frombuffer("".join(spaced).encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    row_starts = np.repeat(np.arange(len(spaced)) * TEXT_COLUMNS, [len(text) for text in spaced])
    is_space = characters == _SPACE
    counts = np.zeros(len(spaced) * TEXT_COLUMNS)
    hashes = characters * _MIXER
    in_word = ~(is_space[:-1] & is_space[1:])
    for length in range(2, _LONGEST_GRAM + 1):
        hashes = (hashes[:-1] ^ (hashes[:-1] >> 29) ^ characters[length - 1 :]) * _MIXER
        if length > 2:
            in_word = in_word[:-1] & ~is_space[length - 2 : -1]
        if length >= _SHORTEST_GRAM:
            bits = (hashes >> 48).astype(np.int64)
            signs = ((bits >> 15) * 2.0 - 1) * in_word
            counts += np.bincount(row_starts[: len(bits)] + bits % TEXT_COLUMNS, signs, len(counts))
    return counts.astype(np.float32).reshape(len(spaced), TEXT_COLUMNS)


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
