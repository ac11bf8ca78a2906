"""Answers the machine's requests with a language model.

Each answer is committed with the note that its request is done, before another call takes its place. So a crash wastes
only the calls that were in flight.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import msgspec

from labelsieve.logs import Log
from labelsieve.service.labelling.bridging import UnavailableError
from labelsieve.service.labelling.following import Follower, KnownClasses
from labelsieve.service.labelling.llm.client import BusyError, ChatEndpoint, FailedCallError
from labelsieve.service.labelling.llm.prompt import Demonstrations, Question, question
from labelsieve.service.labelling.open_requests import label_message
from labelsieve.service.settings import Settings
from labelsieve.service.topics import latest_values
from labelsieve.streams.decoding.decoder import Decoder
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Message, Record, Request
from labelsieve.streams.orders import Retract
from labelsieve.streams.transport import Positions, Transport, reached

log = Log(__name__)

FORMAT_VERSION = 1
_READ_AHEAD, _MOST_OUT_OF_TURN = 100, 2000
_MOST_FAILURES = 3
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 1.0, 60.0, 3600.0
_STEP_SECONDS, _REFRESH_SECONDS = 0.5, 2.0


class _Progress(msgspec.Struct):
    format: int
    topic_id: str
    positions: Positions = {}
    """All requests before these are done."""
    done: set[tuple[int, int]] = set()
    """The partitions and offsets of later ones that are."""


@dataclass
class _Job:
    record: Record
    request: Request
    failures: int = 0


@dataclass(frozen=True)
class LlmOptions:
    labeller: str | None
    concurrency: int
    examples: int
    patience: float | None
    """The seconds of an outage that it waits out. With None there is no limit."""


def state_topic(settings: Settings) -> str:
    """Also the name of the bridge's group."""
    return f"{settings.name}.llm"


class LlmBridge:
    """Lasts until a TransportError."""

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        endpoint: ChatEndpoint,
        options: LlmOptions,
        stop: threading.Event,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings, self._transport, self._endpoint, self._options = settings, transport, endpoint, options
        self._stop, self._clock, self._decoder = stop, clock, Decoder(settings.events)
        self._topic = settings.topic("machine-requests")
        self._classes, self._shown = KnownClasses(settings), Demonstrations(options.examples)
        self._forgotten: set[str] = set()
        self._queue: deque[_Job] = deque()
        self._calls: dict[Future[str | None], _Job] = {}
        self._pause = self._resume_at = self._refresh_at = 0.0
        self._down_since: float | None = None
        self._fatal: UserError | None = None
        with ExitStack() as opened:
            # Fence first: a predecessor could otherwise commit after the state is read.
            self._writer = opened.enter_context(closing(transport.writer(state_topic(settings))))
            self._progress = self._stored_progress()
            self._answered: set[str] | None = None if self._progress.positions else set()
            """At the very first start: what some other machine has answered."""
            self._reader = opened.enter_context(closing(transport.reader([self._topic], self._progress.positions)))
            self._topics = opened.enter_context(closing(Follower(settings, transport)))
            self._workers = opened.enter_context(ThreadPoolExecutor(options.concurrency, "llm"))
            self._refresh()
            self._answered_before, self._answered = self._answered or set(), None
            self.close = opened.pop_all().close

    def step(self) -> bool:
        """Once stopped, it only waits for the calls in flight, which have been paid for."""
        if is_working := not (self._stop.is_set() or self._fatal):
            self._read()
            self._call()
        if self._calls:
            finished, _ = wait(self._calls, _STEP_SECONDS, FIRST_COMPLETED)
            self._commit([each for call in finished for each in self._answer(call, self._calls.pop(call))])
        elif self._fatal:
            raise self._fatal
        elif self._queue:
            self._stop.wait(min(max(self._resume_at - self._clock(), 0), _STEP_SECONDS))
        if self._calls or self._fatal or (self._queue and is_working):
            return True
        return is_working and not reached(self._reader.positions(), self._transport.ends([self._topic]))

    def _stored_progress(self) -> _Progress:
        topic, fresh = state_topic(self._settings), self._transport.topic_ids([self._topic])[self._topic]
        for record in latest_values(self._transport, topic, self._stop):
            progress = msgspec.msgpack.decode(record.value or b"", type=_Progress)
            if progress.format > FORMAT_VERSION:
                raise UserError(f"{topic} was written by a newer labelsieve. Upgrade this one.")
            if progress.topic_id == fresh:
                return progress
        return _Progress(FORMAT_VERSION, fresh)

    def _refresh(self) -> None:
        for record in self._topics.new_records("examples"):
            if record.value is None and record.key:
                self._forgotten.add(name := record.key.decode(errors="replace"))
                self._shown.drop(name)
            with suppress(BadMessageError):
                self._classes.take(example := self._decoder.example(record.value))
                self._shown.take(example)
                if self._answered is not None and any(v.source == "machine" and v.stands for v in example.votes):
                    self._answered.add(example.id)
        for order in self._decoder.orders(self._topics.new_records("labels")):
            if not isinstance(order, Retract):
                self._classes.take(order)
        self._refresh_at = self._clock() + _REFRESH_SECONDS

    def _read(self) -> None:
        if len(self._queue) >= self._options.concurrency or len(self._progress.done) > _MOST_OUT_OF_TURN:
            return
        for record in self._reader.read(_READ_AHEAD, 0 if self._calls or self._queue else 0.1):
            with suppress(ValueError, RecursionError):
                request = msgspec.json.decode(record.value or b"", type=Request)
                if request.id in self._answered_before:
                    self._answered_before.remove(request.id)
                elif (record.partition, record.offset) not in self._progress.done:
                    self._queue.append(_Job(record, request))

    def _call(self) -> None:
        if self._queue and self._clock() >= self._refresh_at:
            self._refresh()
        # After a failure, one call finds out whether the endpoint is back.
        most = 1 if self._pause else self._options.concurrency
        while self._queue and len(self._calls) < most and self._clock() >= self._resume_at:
            if (job := self._queue.popleft()).request.id not in self._forgotten:
                self._calls[self._workers.submit(self._endpoint.class_of, self._question(job.request))] = job

    def _question(self, request: Request) -> Question:
        if len(names := self._classes.names) < 2:
            raise UserError(
                "A language model needs the classes to choose from. Declare them, as in "
                """LABELSIEVE_LABELS__CLASSES='["spam", "ham"]'."""
            )
        event = msgspec.Raw(self._decoder.redactor.event(bytes(request.event)))
        shown = self._shown.turns(names, but=request.id)
        return question(self._classes.descriptions, shown, event)

    def _answer(self, call: Future[str | None], job: _Job) -> list[Message]:
        try:
            label, self._pause, self._down_since = call.result(), 0.0, None
        except UnavailableError as error:
            job.failures += isinstance(error, FailedCallError)
            self._wait_after(error)
            if job.failures < _MOST_FAILURES:
                # To the back, so that it holds up no other.
                self._queue.append(job)
                return []
            label = None
        except UserError as error:
            self._fatal = error
            self._queue.append(job)
            return []
        if label is None:
            log.warning("no class from the language model; the request is skipped", offset=job.record.offset)
        self._progress.done.add((job.record.partition, job.record.offset))
        about: dict[str, object] = {"labeller": self._options.labeller, "source": "machine"}
        return [label_message(self._settings, job.request.id, label, about)]

    def _wait_after(self, error: UnavailableError) -> None:
        asked = error.seconds if isinstance(error, BusyError) else None
        if self._clock() >= self._resume_at:
            self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        seconds = self._pause if asked is None else min(max(asked, 0.1), _LONGEST_ASKED_PAUSE)
        self._resume_at = max(self._resume_at, self._clock() + seconds)
        if isinstance(error, FailedCallError):
            self._down_since = None
        elif self._options.patience is not None:
            self._down_since = self._down_since or self._clock()
            if self._resume_at - self._down_since > self._options.patience:
                self._fatal = UserError(f"{error} It keeps failing, so the requests that are left stay open.")
                return
        log.warning("waiting for the language model", cause=str(error), seconds=seconds)

    def _commit(self, answers: list[Message]) -> None:
        if not answers:
            return
        progress, positions = self._progress, self._reader.positions()
        for job in (*self._queue, *self._calls.values()):
            place = self._topic, job.record.partition
            positions[place] = min(positions[place], job.record.offset)
        progress.positions = positions
        progress.done = {each for each in progress.done if each[1] >= positions[self._topic, each[0]]}
        state = Message(state_topic(self._settings), b"progress", msgspec.msgpack.encode(progress))
        self._writer.commit([*answers, state], {})
