"""Labels that nobody requested. Their order need not be that of time, nor their classes a fair sample of the stream.

Each waits in the ledger as surplus until it is admitted here, in random order.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from labelsieve.learners.interface import Ints
from labelsieve.logs import Log
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.ledger import Groups, Ledger
from labelsieve.streams.messages import Value

_FEW_OF_ANY_CLASS, _SHARE_OF_REQUESTED = 5, 0.05
"""So many of one class, and this share of the requested labels more, are no flood. No class is cut to fewer in all."""
_BLOCK, _LARGE_BLOCK = 30, 100
_LOPSIDED = 0.2
_DEAL_SHARE, _MOST_UNDEALT = 0.3, 1000
_NUMBER_BINS = 8

log = Log(__name__)


class ImportBooks(msgspec.Struct):
    shares: dict[str, float] | None = None
    """Of the classes in the stream, as the model sees them. Empty while it cannot tell, and None when outdated."""
    sampled: int = 0
    """The events that had been sampled at the last admission. While no more come, one import goes on."""
    first_serial: int = 0
    """Of the latest import."""
    unchecked: int = 0
    """The newest admitted labels, until they are enough to compare with the earlier ones."""
    is_sorted: bool = False
    """Whether those last compared looked like the next part of a sorted file."""
    undealt: int = 0
    """Labels from such parts that have not been shuffled in among the earlier ones."""


class Imports:
    def __init__(self, books: ImportBooks, ledger: Ledger, measure_shares: Callable[[], dict[str, float]]) -> None:
        self._books = books
        self._ledger = ledger
        self._measure_shares = measure_shares
        self._settled: object = None
        """What the last review went by, if it moved nothing."""

    @property
    def deal_due(self) -> bool:
        """Whether so much has come out of order that the model should be fitted again."""
        return self._books.undealt > min(_DEAL_SHARE * self._ledger.count_unrequested(surplus=False), _MOST_UNDEALT)

    def review(self, sampled: int) -> bool:
        """Admit what is fair of the surplus, and take back what has proved unfair. Returns whether anything moved."""
        sizes = [{key: len(group) for key, group in each.items()} for each in self._groups]
        if not any(sizes) or (sizes, self._ledger.class_labels, self._books.shares) == self._settled:
            return False
        admitted, withdrawn = list[Entry](), list[Entry]()
        for groups, name, allowed in chain(self._allowed(), self._allowed_outcomes()):
            in_use, surplus = (groups.get((name, each), {}).values() for each in (False, True))
            if allowed > len(in_use):
                # The newest first: they may show something that the stream has only just brought.
                admitted += sorted(surplus, key=lambda entry: (-entry.opened_at, _shuffle_key(entry)))[
                    : allowed - len(in_use)
                ]
            elif len(in_use) > 1.1 * allowed + _FEW_OF_ANY_CLASS:
                withdrawn += sorted(in_use, key=_shuffle_key)[allowed:]
        for entry in withdrawn:
            self._ledger.update(entry, surplus=True)
        if withdrawn:
            log.info("unrequested labels are set aside, as their classes are rarer in the stream", count=len(withdrawn))
        if admitted:
            self._admit(sorted(admitted, key=_shuffle_key), sampled)
        moved = bool(admitted or withdrawn)
        self._settled = None if moved else (sizes, dict(self._ledger.class_labels), self._books.shares)
        return moved

    def untimely(self, entries: Sequence[Entry]) -> Ints:
        """The serials of those that say nothing about time: sorted ones, outcomes, and those of a one-sided class."""
        groups = self._ledger.unrequested
        one_sided = {name for name, surplus in groups if name is not None and (surplus or len(groups) == 1)}
        unrequested = (entry for entry in entries if entry.kind == "unrequested")
        is_sorted = self._books.is_sorted and self._books.undealt
        found = (
            each for each in unrequested if is_sorted or each.is_outcome or (one_sided and each.label in one_sided)
        )
        return np.array([each.serial for each in found], np.int64)

    def deal(self) -> None:
        """Before a fit from scratch: shuffle the parts of the latest import together, or of all if some were sorted."""
        first, self._books.undealt = 0 if self._books.undealt else self._books.first_serial, 0
        self._ledger.reorder(sorted((entry for entry in self._in_use() if entry.serial >= first), key=_shuffle_key))

    @property
    def _groups(self) -> tuple[Groups, Groups]:
        return self._ledger.unrequested, self._ledger.outcomes

    def _allowed(self) -> Iterator[tuple[Groups, str | None, int]]:
        groups, outcomes = self._groups
        allowed: Mapping[Any, int] = _sizes(groups)
        if classes := {name: count for name, count in allowed.items() if name is not None}:
            if self._books.shares is None:
                self._books.shares = self._measure_shares()
            requested = self._ledger.class_labels - Counter(classes) - _sizes(outcomes)
            allowed = fair_counts(classes, self._books.shares, requested)
        return ((groups, name, count) for name, count in allowed.items())

    def _allowed_outcomes(self) -> Iterator[tuple[Groups, str | None, int]]:
        """Even within a class they are no fair sample. So they only make up for a class that has too few labels."""
        others = self._ledger.class_labels - (sizes := _sizes(groups := self._ledger.outcomes))
        few = _FEW_OF_ANY_CLASS + _SHARE_OF_REQUESTED * others.total()
        return ((groups, name, 0 if name is None else int(max(few - others[name], 0))) for name in sizes)

    def _admit(self, entries: Sequence[Entry], sampled: int) -> None:
        books, first_serial = self._books, self._ledger.admit(entries)
        if not (goes_on := sampled == books.sampled):
            books.sampled, books.first_serial, books.is_sorted = sampled, first_serial, False
        books.unchecked += len(entries)
        if books.unchecked >= _BLOCK:
            in_use = self._in_use()
            labels = [entry.label for entry in in_use if entry.label is not None]
            # A few labels that keep pace with the stream may be lopsided because the stream is.
            in_bulk = len(entries) >= _LARGE_BLOCK or goes_on
            books.is_sorted = in_bulk and lopsided(labels[-books.unchecked :], labels[: -books.unchecked])
            books.unchecked = 0
        books.undealt += len(entries) * books.is_sorted

    def _in_use(self) -> list[Entry]:
        groups = (group.values() for (_, surplus), group in self._ledger.unrequested.items() if not surplus)
        return sorted(chain.from_iterable(groups), key=lambda entry: entry.serial)


def fair_counts(counts: Mapping[str, int], shares: Mapping[str, float], requested: Counter[str]) -> dict[str, int]:
    """How many labels of each class to learn. A class with clearly more than its share of the stream is cut to that."""
    total, free = sum(counts.values()), _FEW_OF_ANY_CLASS + _SHARE_OF_REQUESTED * requested.total()
    lacking = {name: max(free - requested[name], 0) for name in counts}
    if len(counts) == 1:
        return {name: total if total <= free else int(lacking[name]) for name in counts}
    if not shares:
        return dict(counts)
    # Labels from before a class appeared are still a fair sample of the others.
    missing = [name for name, share in shares.items() if counts.get(name, 0) < 0.1 * share * total]
    covered = 1 - sum(shares[name] for name in missing)
    if covered > 0.5 and len(counts.keys() - missing) > 1:
        shares = {name: share / covered for name, share in shares.items()}
    cut: set[str] = set()
    size = float(total)
    while more := {name for name in counts.keys() - cut if counts[name] > free + _plausible(shares.get(name, 0), size)}:
        cut |= more
        whole = sum(count for name, count in counts.items() if name not in cut)
        size = min(size, whole / max(1 - sum(shares.get(name, 0) for name in cut), 1e-9))
    return {
        name: min(count, int(shares.get(name, 0) * size + lacking[name])) if name in cut else count
        for name, count in counts.items()
    }


def lopsided(labels: Sequence[Value], earlier: Sequence[Value]) -> bool:
    """Whether `labels` are spread over the classes, or the numbers, clearly otherwise than the earlier ones."""
    if len(earlier) < _BLOCK:
        return False
    values = np.array([*labels, *earlier])
    if values.dtype.kind == "f":
        first = values.reshape(len(values), -1)[:, 0]
        values = np.quantile(first, np.arange(1, _NUMBER_BINS) / _NUMBER_BINS).searchsorted(first)
    kinds, codes = np.unique(values, return_inverse=True)
    new, old = (np.bincount(part, minlength=len(kinds)) / len(part) for part in np.split(codes, [len(labels)]))
    by_chance = np.sqrt(old * (1 - old) * (1 / len(labels) + 1 / len(earlier))).sum() / 2
    return bool(np.abs(new - old).sum() / 2 > _LOPSIDED + by_chance)


def _sizes(groups: Groups) -> Counter[Any]:
    counts = Counter[str | None]()
    for (name, _), group in groups.items():
        counts[name] += len(group)
    return counts


def _plausible(share: float, size: float) -> float:
    """The most labels of a class in a fair sample of this size. The share is only the model's estimate."""
    spread = math.sqrt(max(share * (1 - share), 0.0))
    return (share + 0.2 * spread + 0.01) * size + 2 * spread * math.sqrt(size)


def _shuffle_key(entry: Entry) -> bytes:
    """An order that is as good as random, and the same however the labels came."""
    return hashlib.blake2b(entry.id.encode(), digest_size=8).digest()
