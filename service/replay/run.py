"""Runs labelled rows through the scorer and the learner, revealing a label only when it is requested."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from labelsieve.ops.status import LearnerStatus
from labelsieve.service.engine.loop import Loop
from labelsieve.service.replay.asked_rows import AskedRows
from labelsieve.service.replay.hints import hint_for, numbers_hint
from labelsieve.service.replay.left_out import Cause, LeftOut
from labelsieve.service.replay.true_error import TRUTHS
from labelsieve.service.settings import Settings
from labelsieve.service.target_file import read_targets
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.decoding.decoder import Answer, Decoder, Event
from labelsieve.streams.decoding.event_batch import joined, take_column
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.admission import Part
from labelsieve.streams.files.unpacking import UTF8
from labelsieve.streams.messages import MachineRequest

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
    machine_labels: int = 0
    hint: str | None = None
    left_out: Sequence[Cause] = ()
    leaks: Sequence[str] = ()
    """The fields that give the label away."""


class _Due(NamedTuple):
    time: int
    row: int
    answer: Answer


class Replay:
    """The row number is the clock, and the id of a row that has none.

    Batches between which no request or answer falls due see the same model, so they are scored in one step.
    """

    def __init__(
        self,
        settings: Settings,
        batch: int = 50,
        delay: int = 0,
        machine_column: str | None = None,
        encoding: str = UTF8,
    ) -> None:
        """`encoding` is that of `targets.file`."""
        if settings.rate.per_second or settings.machine_rate.per_second:
            raise UserError("a file has no clock, so the budget must be a share of its rows, such as 3%")
        # This labeller never falls behind: what it has not answered on time, it never will.
        self._loop = Loop(
            settings, None, read_targets(settings.targets, encoding), max_open=2**62, expire_seconds=delay + 2 * batch
        )
        self.scorer, self.learner = self._loop.scorer, self._loop.learner
        self._batch, self._delay = batch, delay
        self.requested: dict[int, str] = {}
        """The kind of request made for each row."""
        self.machine_requested: dict[int, str] = {}
        self.events = self.labels = self.machine_labels = 0
        self._machine_column = machine_column
        self._machine_answers: list[Any] = []
        self.left_out = LeftOut()
        self.truth = TRUTHS[settings.task](settings, self.left_out.reject_label)
        self.given_ids: Sequence[str | None] = ()
        """Of the last batch."""
        self._decoder = Decoder(settings.events)
        self._asked = AskedRows(self._decoder)
        self._due: deque[_Due] = deque()
        self._asked_lately = True

    def run(
        self, parts: Iterable[Part], on_batch: Callable[[Sequence[Event], Predictions], None] | None = None
    ) -> Summary:
        """Each row's "label", and the machine's, is taken out of it before the scorer sees the row."""
        source = _Rows(self.left_out.events(parts))
        while rows := source.take(self._next_size()):
            labels, rows = take_column(rows, "label")
            if self._machine_column:
                answers, rows = take_column(rows, self._machine_column)
                self._machine_answers += (sys.intern(each) if type(each) is str else each for each in answers)
            served = self._decide(rows, labels)
            self._answer(self.events, self.events)
            if on_batch:
                on_batch(rows, served)
        end = self.events + self._delay
        self._answer(end, self.events)
        self._loop.answer([], end + 4 * self._batch)
        self._note_requests()
        truth = self.truth
        errors, status = (truth.error, truth.other_errors()), self.learner.status(fresh=True)
        hint = hint_for(status, truth.classes, self._batch, self._delay)
        causes, leaks = list(self.left_out.causes.values()), self.learner.trainer.leaks()
        counts = self.events, self.labels, truth.labelled
        return Summary(*counts, *errors, status, self.machine_labels, hint, causes, leaks)

    def _next_size(self) -> int:
        # The sample teaches the encoding, so it is taken up whenever the stream has doubled.
        rows = min(self.learner.quiet_events(self._asked_lately), self.events, _MOST_ROWS_AT_ONCE)
        if self._due:
            rows = min(rows, self._due[0].time - self.events)
        return self._batch * max(math.ceil(rows / self._batch), 1)

    def _decide(self, rows: Sequence[Event], labels: Sequence[object]) -> Predictions:
        first, self.events = self.events, self.events + len(rows)
        self.given_ids = self._decoder.identifiers(rows)
        ids = [given or f"{row}" for row, given in enumerate(self.given_ids, first)]
        json_of = self._asked.json_of(rows, self.given_ids, first)
        served = self._loop.process(ids, rows, self.events, json_of, self._batch)
        self.truth.mark(labels, served)
        self._asked_lately = self._note_requests()
        return served

    def _answer(self, due_by: int, now: int) -> None:
        while self._due and self._due[0].time <= due_by:
            answers, rows = [], {}
            while self._due and self._due[0].time <= due_by:
                _, row, answer = self._due.popleft()
                answers.append(answer)
                rows[answer.id] = row
            self.labels += sum(each.source == "person" for each in answers)
            self.machine_labels += sum(each.source == "machine" and each.label is not None for each in answers)
            for answer, detail in self._loop.answer(answers, now):
                if answer.source == "person":
                    hint = f". {found}" if (found := numbers_hint(self.truth.classes, self.events)) else ""
                    row = self.left_out.row_of(rows[answer.id])
                    raise UserError(f"the label of row {row + 1:,} cannot be used: {detail}{hint}")
                self.machine_labels -= 1
                self._due.appendleft(_Due(due_by, rows[answer.id], answer._replace(label=None)))
            self._note_requests()

    def _note_requests(self) -> bool:
        """A machine skips a row for which it has no usable answer."""
        requests, due = self._loop.take_requests(), self.events + self._delay
        for request in requests:
            row = self._asked.row_of(request)
            if isinstance(request, MachineRequest):
                self.machine_requested[row] = request.kind
                answer = Answer(request.id, self._machine_answers[row], labeller=self._machine_column, source="machine")
                self._due.append(_Due(due, row, answer))
            else:
                self.requested[row] = request.kind
                if (label := self.truth.label(row)) is not None:
                    self._due.append(_Due(due, row, Answer(request.id, label)))
        return bool(requests)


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
