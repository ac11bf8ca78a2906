"""Runs labelled rows through the scorer and the learner, revealing a label only when it is requested."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec

from labelsieve.ops.status import LearnerStatus
from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import ScoredBatch, Scorer
from labelsieve.service.replay.true_error import ClassTruth, NumericTruth
from labelsieve.service.serving.scorer_reports import Report
from labelsieve.service.settings import Settings
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import joined, take_column
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Record, Rejected, Request

_MOST_ROWS_AT_ONCE = 4000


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
    """The row number is both an event's id and the clock.

    Batches between which no request or answer falls due see the same model, so they are scored in one step.
    """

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
        self._asked_lately = True

    def run(
        self, chunks: Iterable[Sequence[Event]], on_batch: Callable[[Sequence[Event], ScoredBatch], None] | None = None
    ) -> Summary:
        """Each row's "label" is taken out of it before the scorer sees the row."""
        source = _Rows(chunks)
        while rows := source.take(self._next_size()):
            labels, rows = take_column(rows, "label")
            scored = self._decide(rows, labels)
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

    def _next_size(self) -> int:
        # The sample teaches the encoding, so it is taken up whenever the stream has doubled.
        rows = min(self.learner.quiet_events(self._asked_lately), self.events, _MOST_ROWS_AT_ONCE)
        if self._due:
            rows = min(rows, self._due[0][0] - self.events)
        return self._batch * max(math.ceil(rows / self._batch), 1)

    def _decide(self, rows: Sequence[Event], labels: Sequence[object]) -> ScoredBatch:
        first, self.events = self.events, self.events + len(rows)
        self.scorer.model = self.learner.published_model()
        scored = self.scorer.score([f"{row}" for row in range(first, self.events)], rows)
        self.truth.mark(labels, scored.predictions)
        earlier_requests = len(self.requested)
        self._step(scored.reports, [], self.events)
        self._asked_lately = len(self.requested) > earlier_requests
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
        for message in self.learner.step(reports, answers, now, self._batch):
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


class _Rows:
    def __init__(self, chunks: Iterable[Sequence[Event]]) -> None:
        self._chunks = iter(chunks)
        self._chunk: Sequence[Event] | None = ()
        self._start = 0

    def take(self, count: int) -> Sequence[Event]:
        """Fewer only at the end."""
        parts = []
        while count and self._chunk is not None:
            if part := self._chunk[self._start : self._start + count]:
                parts.append(part)
                self._start, count = self._start + len(part), count - len(part)
            else:
                self._chunk, self._start = next(self._chunks, None), 0
        return parts[0] if len(parts) == 1 else joined(parts)
