"""Runs labelled rows through the scorer and the learner, revealing a label only when it is requested."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import msgspec

from labelsieve.ops.status import LearnerStatus
from labelsieve.service.learner import Learner
from labelsieve.service.reports import Report
from labelsieve.service.scorer import ScoredBatch, Scorer
from labelsieve.service.settings import Settings
from labelsieve.service.truth import ClassTruth, NumericTruth
from labelsieve.streams.decoding import Event
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Rejected, Request
from labelsieve.streams.records import Message, Record


@dataclass(frozen=True)
class Summary:
    events: int
    labels: int
    """Requests that were answered."""
    labelled_events: int
    error: float | None
    """The true figure that `learner.figures.served` estimates, over the rows that have a label."""
    other_errors: dict[str, float]
    learner: LearnerStatus


class Replay:
    """The row number is both an event's id and the clock."""

    def __init__(self, settings: Settings, batch: int = 50, delay: int = 0) -> None:
        if settings.rate.per_second:
            raise UserError("a file has no clock, so the budget must be a share of its rows, such as 3%")
        # This labeller never falls behind: what it has not answered on time, it never will.
        requests = settings.requests.model_copy(update={"max_open": 2**62, "expire_seconds": delay + 2 * batch})
        self._settings = settings.model_copy(update={"requests": requests})
        self._batch, self._delay = batch, delay
        self.scorer, self.learner = Scorer(self._settings), Learner(self._settings)
        self.requested: dict[int, str] = {}
        """The kind of request made for each row."""
        self.events = self.labels = 0
        self.truth = NumericTruth(settings) if settings.task == "regression" else ClassTruth(settings)
        self._due: deque[tuple[int, int]] = deque()

    def run(
        self, chunks: Iterable[Sequence[Event]], on_batch: Callable[[Sequence[Event], ScoredBatch], None] | None = None
    ) -> Summary:
        """Each row's "label" is taken out of it before the scorer sees the row."""
        for rows in _batches(chunks, self._batch):
            scored = self._decide(rows)
            self._answer(self.events, self.events)
            if on_batch:
                on_batch(rows, scored)
        end = self.events + self._delay
        self._answer(end, self.events)
        self._step([], [], end + 4 * self._batch)
        truth = self.truth
        return Summary(
            self.events, self.labels, truth.labelled, truth.error, truth.other_errors(), self.learner.status(fresh=True)
        )

    def _decide(self, rows: Sequence[Event]) -> ScoredBatch:
        first, self.events = self.events, self.events + len(rows)
        labels = [row.pop("label", None) for row in rows]
        self.scorer.model = self.learner.served_model()
        scored = self.scorer.score(list(map(str, range(first, self.events))), rows)
        self.truth.mark(labels, scored.predictions)
        self._step(scored.reports, [], self.events)
        return scored

    def _answer(self, due_by: int, now: int) -> None:
        while self._due and self._due[0][0] <= due_by:
            answers = []
            while self._due and self._due[0][0] <= due_by:
                row = self._due.popleft()[1]
                value = msgspec.json.encode({"id": str(row), "label": self.truth.label(row)})
                answers.append(Record(self._settings.topic("labels"), 0, row, None, value))
            self.labels += len(answers)
            self._step([], answers, now)

    def _step(self, reports: Sequence[Report], answers: Sequence[Record], now: int) -> None:
        for message in self.learner.step(reports, answers, now):
            self._read(message)

    def _read(self, message: Message) -> None:
        if message.topic == self._settings.topic("requests"):
            request = msgspec.json.decode(message.value or b"", type=Request)
            row = int(request.id)
            self.requested[row] = request.kind
            if self.truth.label(row) is not None:
                self._due.append((self.events + self._delay, row))
        elif message.topic == self._settings.topic("rejected"):
            rejected = msgspec.json.decode(message.value or b"", type=Rejected)
            raise UserError(f"the label of row {rejected.source.offset + 1:,} cannot be used: {rejected.detail}")


def _batches(chunks: Iterable[Sequence[Event]], size: int) -> Iterator[list[Event]]:
    rows = chain.from_iterable(chunks)
    while batch := list(islice(rows, size)):
        yield batch
