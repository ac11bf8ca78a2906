"""What an English text means, as the sum of its words' vectors. tools/distil_words.py makes the tables."""

import functools
import re
import struct
from collections.abc import Sequence
from importlib.resources import files
from typing import Annotated, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.encoding.chunks import split_in_groups

Rows = NDArray[np.float32]

TABLES = {"english-1": 192}
"""Their widths, by name. Stored encodings refer to them, so a released table never changes."""
_NEWEST_TABLE = "english-1"

_WORD_OR_SIGN = re.compile(r"[^\W\d_]{1,25}|[^\w\s]")
"""Numbers are left to the hashes. The bound on a word's length bounds the memory of recent words too."""
_NUMBER = re.compile(r"\d+")
_REMEMBERED_WORDS, _REMEMBERED_CHUNKS, _LONGEST_REMEMBERED = 50_000, 20_000, 40
_SHORTEST_TELLING = 4
"""Most strings of fewer letters are some English word or abbreviation."""
_CREDIT = 8
"""In letters. A short text is not foreign for one rare or misspelt word."""
_FOREIGN, _ENGLISH = 0.35, 0.6
"""Shares of a text's letters that are in words of the table."""
_LEAST_ENGLISH, _SURELY_ENGLISH = 0.5, 0.65
"""Shares of a field's texts."""
_WITH_NUMBERS, _LENGTHS = (0.0, 0.4, 0.8), (0.92, 0.75, 0.25)
"""The more texts have numbers, as log lines do, the more often those decide. Words must not drown them."""
_CLEAR_CHANGE = 0.3
_CENTRE_DOUBT = 20
"""The mean of a few texts is mostly those texts. It counts as if this many more were zero."""


class _Word(NamedTuple):
    tokens: tuple[int, ...]
    letters: int
    """Those that tell its language."""
    english: int
    """The same if the table has the word whole, and otherwise 0."""


class WordVectors:
    def __init__(self, name: str) -> None:
        with (files(__package__) / "tables" / f"{name}.npz").open("rb") as file, np.load(file) as table:
            tokens, self._levels, self._scales = table["tokens"].astype(str).tolist(), table["levels"], table["scales"]
        self._rows = {token: row for row, token in enumerate(tokens)}
        self._word = functools.lru_cache(_REMEMBERED_WORDS)(self._look_up)
        self._chunk = functools.lru_cache(_REMEMBERED_CHUNKS)(self._sum)

    def embed(self, texts: Sequence[str]) -> tuple[Rows, Rows]:
        """A unit row for each text, and how surely it is English, from 0 to 1. Both are 0 if nothing in it is known."""
        width = self._levels.shape[1]
        totals = np.zeros((len(texts), width + 2), np.float32)
        for first, chunks in split_in_groups(texts):
            # Numbers have no vector, so chunks that differ only in digits are remembered as one.
            distinct = _NUMBER.sub("0", " ".join(chunks.distinct)).split()
            known = [self._chunk(each) if len(each) <= _LONGEST_REMEMBERED else self._sum(each) for each in distinct]
            sums = np.frombuffer(b"".join(known), np.float32).reshape(-1, width + 2)
            for row, own in enumerate(chunks.by_text, first):
                if own:
                    np.add.reduce(sums.take(own, axis=0), out=totals[row])
        rows = totals[:, :width].copy()
        shares = rows.any(axis=1) * (totals[:, -1] + _CREDIT) / (totals[:, -2] + _CREDIT)
        return _unit(rows), ((shares - _FOREIGN) / (_ENGLISH - _FOREIGN)).clip(0, 1)

    def _sum(self, chunk: str) -> bytes:
        """In float32: the vector of the chunk's words, and then their `letters` and `english`."""
        words = list(map(self._word, _WORD_OR_SIGN.findall(chunk)))
        index = np.array([token for word in words for token in word.tokens], np.int64)
        counts = struct.pack("2f", sum(word.letters for word in words), sum(word.english for word in words))
        return bytes((self._scales.take(index) @ self._levels.take(index, axis=0)).astype(np.float32)) + counts

    def _pieces(self, word: str, mark: str = "") -> tuple[int, ...]:
        """The longest first, as in WordPiece. They spell any ASCII word, so only a control character is unknown."""
        for end in range(len(word), 0, -1):
            if (row := self._rows.get(mark + word[:end])) is not None:
                return (row, *self._pieces(word[end:], "##")) if end < len(word) else (row,)
        return (self._rows["."],)

    def _look_up(self, word: str) -> _Word:
        tokens = self._pieces(word) if word.isascii() else ()
        # In bytes, since one character of a script such as Chinese says as much as several letters.
        letters = len(word.encode()) if word.isalpha() and (len(word) >= _SHORTEST_TELLING or not tokens) else 0
        return _Word(tokens, letters, letters if len(tokens) == 1 else 0)


@functools.cache
def word_vectors(name: str) -> WordVectors:
    return WordVectors(name)


class Meaning(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """How a text field uses a table."""

    table: str
    centre: list[Annotated[float, msgspec.Meta(ge=-1, le=1)]]
    """The usual text's vector."""
    length: Annotated[float, msgspec.Meta(gt=0, lt=1)]
    """Of an English text's row."""
    certain: bool

    def __post_init__(self) -> None:
        if TABLES.get(self.table) != len(self.centre):
            raise ValueError(f"this version lacks the encoding's table of word vectors, {self.table!r}")

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self | None:
        """None unless these texts are mostly English. In other languages the vectors are a worse kind of hash."""
        texts = [text for text in dict.fromkeys(texts) if text.strip()]
        rows, english = word_vectors(_NEWEST_TABLE).embed(texts)
        if (share := float(english.sum()) / max(len(texts), 1)) < _LEAST_ENGLISH:
            return None
        with_numbers = np.mean([bool(_NUMBER.search(text)) for text in texts])
        return cls(
            table=_NEWEST_TABLE,
            centre=(english @ rows / (english.sum() + _CENTRE_DOUBT)).tolist(),
            length=float(np.interp(with_numbers, _WITH_NUMBERS, _LENGTHS)),
            certain=share > _SURELY_ENGLISH,
        )

    @functools.cached_property
    def _centre(self) -> Rows:
        return np.array(self.centre, np.float32)

    def encode(self, texts: Sequence[str], out: Rows) -> Rows:
        """Returns the length of each row that it wrote, which is 0 for a text in another language."""
        rows, english = word_vectors(self.table).embed(texts)
        lengths = english * self.length
        np.multiply(_unit(rows - self._centre), lengths[:, None], out=out)
        return lengths

    def outdated_by(self, newer: Self) -> bool:
        return self.table != newer.table or abs(self.length - newer.length) > _CLEAR_CHANGE


def _unit(rows: Rows) -> Rows:
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1e-6)[:, None]
    return rows
