"""The learner connected to the log: restore it, feed it, and commit its outputs with its state and positions."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from labelsieve.logs import Log
from labelsieve.ops.status import LearnerStatus
from labelsieve.service.learner import Learner
from labelsieve.service.settings import Settings
from labelsieve.service.slots import NewerFormatError, Slots
from labelsieve.service.snapshot import Snapshot
from labelsieve.service.topics import latest_values, learner_group
from labelsieve.streams.errors import UserError
from labelsieve.streams.records import Message
from labelsieve.streams.transport import LostPositionError, Positions, Transport

log = Log(__name__)

_BATCH = 5000


class _Pace:
    """Spaces out a recurring write: the larger the last one, the longer the wait."""

    def __init__(self, seconds: float, bytes_per_second: float = math.inf) -> None:
        self._seconds = seconds
        self._bytes_per_second = bytes_per_second
        self._waiting = (0.0, 0.0)

    def due(self, now: float) -> bool:
        since, until = self._waiting
        return not since <= now < until  # Also when the clock has been set back.

    def wrote(self, now: float, size: int = 0) -> None:
        self._waiting = (now, now + max(self._seconds, size / self._bytes_per_second))


class LearningSession:
    """Lasts until a TransportError. Its learner may then be ahead of the log, and goes with it."""

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        stop: threading.Event,
        *,
        inputs: Sequence[str] = ("candidates", "labels"),
        rebuild: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._transport, self._clock = settings, transport, clock
        self._quiet_commits = _Pace(seconds=1)
        self._publishing = _Pace(seconds=0.5, bytes_per_second=2 * 2**20)
        self._model_saving = _Pace(seconds=2, bytes_per_second=256 * 2**10)
        self._trimming = _Pace(seconds=30)
        self._model_unsaved = False
        with ExitStack() as opened:
            # Fence first: a predecessor could otherwise commit a snapshot after this one is read.
            self._writer = opened.enter_context(closing(transport.writer(learner_group(settings))))
            state = settings.topic("state")
            self._snapshot = Snapshot(state, latest_values(transport, state, stop))
            self._published = self._read_published(stop)
            self._topic_ids = transport.topic_ids([settings.topic("candidates"), settings.topic("labels")])
            self._committed = self._starting_positions()
            self._reader = opened.enter_context(
                closing(transport.reader([settings.topic(short) for short in inputs], self._committed))
            )
            self._restore(rebuild, stop)
            self.close = opened.pop_all().close

    def status(self) -> LearnerStatus:
        return self._learner.status()

    def positions(self) -> Positions:
        return self._committed | self._reader.positions()

    def step(self, timeout: float) -> bool:
        """Process one batch and commit if that is due. Returns whether the batch was full."""
        try:
            records = self._reader.read(_BATCH, timeout)
        except LostPositionError:
            # A successor may have trimmed what this learner was about to read. If so, this commit is refused.
            self._writer.commit([], self._committed)
            raise
        messages = self._learner.process(records, self._clock())
        examples = self._settings.topic("examples")
        forgetting = any(message.value is None and message.topic == examples for message in messages)
        self._commit(messages, everything=forgetting, erase_previous=forgetting)
        return len(records) == _BATCH

    def finish(self) -> None:
        """Commit all that pacing has held back."""
        self._commit([], everything=True)
        self._trim()

    def _commit(self, outputs: list[Message], everything: bool, erase_previous: bool = False) -> None:
        now, positions = self._clock(), self.positions()
        model = self._learner.new_model() if everything or self._publishing.due(now) else None
        with_model = everything or self._model_saving.due(now)
        behind = positions != self._committed or (self._model_unsaved and with_model)
        if not (everything or outputs or model or (behind and self._quiet_commits.due(now))):
            return
        changes = self._learner.changes(with_model=with_model)
        messages = outputs + self._snapshot.update(changes, positions, self._topic_ids, erase_previous)
        if model:
            messages += self._published.write(model, erase_previous)
            self._publishing.wrote(now, len(model))
        self._writer.commit(messages, positions)
        self._committed, self._model_unsaved = positions, not with_model
        self._quiet_commits.wrote(now)
        if changes.model:
            self._model_saving.wrote(now, len(changes.model))
        if self._trimming.due(now):
            self._trimming.wrote(now)
            self._trim()

    def _trim(self) -> None:
        candidates = self._settings.topic("candidates")
        try:
            self._transport.trim({place: at for place, at in self._committed.items() if place[0] == candidates})
        except UserError as error:
            log.warning("cannot delete the candidates that have been read", cause=str(error))

    def _read_published(self, stop: threading.Event) -> Slots:
        topic = self._settings.topic("model")
        published = Slots(topic, "model")
        try:
            for record in latest_values(self._transport, topic, stop):
                published.absorb(record)
        except NewerFormatError as error:
            raise UserError(f"Cannot replace the model in {topic}: {error}. Upgrade labelsieve.") from None
        return published

    def _starting_positions(self) -> Positions:
        head = self._snapshot.head
        if head is None:  # The group's offsets were committed with it.
            return self._transport.committed(learner_group(self._settings))
        recreated = [topic for topic, old in head.topic_ids.items() if self._topic_ids.get(topic, old) != old]
        if recreated:
            cause = f"{recreated[0]} was deleted and created again, and whatever it held unread is lost"
            if not self._settings.kafka.reset_lost_positions:
                raise LostPositionError(cause)
            log.error("going on from the oldest record", cause=cause)
        return {place: at for place, at in head.positions.items() if place[0] not in recreated}

    def _restore(self, rebuild: bool, stop: threading.Event) -> None:
        saved = self._snapshot.take_state()
        if self._snapshot.complete and not rebuild:
            self._learner = Learner(self._settings, saved)
            return
        examples = latest_values(self._transport, self._settings.topic("examples"), stop)
        if not (saved.books or saved.entries or examples or self._committed):
            self._learner = Learner(self._settings)
            return
        if not self._snapshot.complete:
            log.error("the snapshot is incomplete; taking its labels from the examples topic", examples=len(examples))
        self._learner = Learner(self._settings, saved._replace(model=None))
        self._commit(self._learner.process(examples, self._clock()), everything=True)
