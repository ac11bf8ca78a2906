"""A uniform sample of the stream, from which the encoding and the model's views of the inputs are learned."""

import msgspec
import numpy as np

from labelsieve.service.event_names import is_named
from labelsieve.service.serving.quota import SAMPLE_SIZE
from labelsieve.service.serving.remarks import Remarks
from labelsieve.service.serving.scorer_reports import Scored
from labelsieve.service.storage.tables import Store, TrackedDict
from labelsieve.streams.messages import Value

_MOST_BYTES = 32 * 2**20
_MOST_STRANGERS = 25


class Sampled(msgspec.Struct, array_like=True, gc=False):
    arrival: int
    id: str
    event: bytes
    position: int
    prediction: Value | None
    expected_loss: float
    remarks: Remarks = Remarks()
    key: bytes | None = None

    def scored(self) -> Scored:
        return Scored(self.id, self.event, self.prediction, self.expected_loss, 0.0, self.remarks, self.key)


class SampleBooks(msgspec.Struct):
    arrivals: int = 0


class UniformSample:
    """New events wait until `refresh`, so the sample that the model has seen is the one that a restart finds."""

    def __init__(self, books: SampleBooks, store: Store) -> None:
        self._books = books
        self._kept = store.table("sample", Sampled)
        self._incoming = store.table("incoming", Sampled)
        self._strangers = sum(row.prediction is None for row in self._incoming.rows())
        """Incoming events without a prediction. They may have fields that the encoding lacks."""
        # The books may be lost while the rows are not.
        books.arrivals = max([books.arrivals, *(row.arrival for row in self._kept.rows() + self._incoming.rows())])

    def add(self, scored: Scored, position: int) -> None:
        self._books.arrivals += 1
        self._strangers += scored.prediction is None
        self._incoming[str(self._books.arrivals)] = Sampled(
            self._books.arrivals,
            scored.id,
            scored.event,
            position,
            scored.prediction,
            scored.expected_loss,
            scored.remarks,
            scored.key,
        )

    @property
    def arrivals(self) -> int:
        return self._books.arrivals

    @property
    def refresh_due(self) -> bool:
        """At each doubling at first, later when half can be replaced, and once events show that they have changed."""
        return (
            len(self._incoming) >= min(max(len(self._kept), 1), SAMPLE_SIZE // 2) or self._strangers >= _MOST_STRANGERS
        )

    def refresh(self, random: np.random.Generator) -> None:
        old, new, self._strangers = self.rows(), _in_order(self._incoming), 0
        for row in new:
            self._kept[str(row.arrival)] = self._incoming.pop(str(row.arrival))
        size = sum(len(row.event) for row in old + new)
        # A backlog can bring more than the whole sample at once; it must not push out every older event.
        leaving = old if len(new) <= SAMPLE_SIZE // 2 and size <= _MOST_BYTES else old + new
        for index in random.permutation(len(leaving)).tolist():
            if len(self._kept) <= SAMPLE_SIZE and size <= _MOST_BYTES:
                break
            size -= len(self._kept.pop(str(leaving[index].arrival)).event)

    def rows(self) -> list[Sampled]:
        return _in_order(self._kept)

    def retained(self) -> list[Sampled]:
        """With those that the model has not seen yet."""
        return self.rows() + _in_order(self._incoming)

    def erase(self, identifier: str) -> bool:
        """Returns whether the model may have seen it."""
        kept = len(self._kept)
        for table in (self._kept, self._incoming):
            for row in table.rows():
                if is_named(identifier, row.id, row.event):
                    del table[str(row.arrival)]
        return len(self._kept) < kept


def _in_order(table: TrackedDict[Sampled]) -> list[Sampled]:
    return sorted(table.rows(), key=lambda row: row.arrival)
