"""The learner connected to the log: restore it, feed it, and commit its outputs with its state and positions."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

from labelsieve.logs import Log
from labelsieve.ops.status import LearnerStatus
from labelsieve.service.bookkeeping.clock import steady_clock
from labelsieve.service.daemon.field_notes import FieldNotes
from labelsieve.service.daemon.looking_back import LookBack
from labelsieve.service.daemon.scrubbing import scrub
from labelsieve.service.daemon.throttle import ModelThrottle, Throttle
from labelsieve.service.engine.learner import Learner
from labelsieve.service.serving.scorer_reports import Lot, Report, encode_report
from labelsieve.service.settings import Settings
from labelsieve.service.storage.chunked import NewerFormatError, Slots
from labelsieve.service.storage.snapshot import Snapshot
from labelsieve.service.storage.tables import FORMAT_VERSION, SavedState
from labelsieve.service.target_file import read_targets
from labelsieve.service.topics import catch_up, latest_values, learner_group
from labelsieve.streams.decoding.class_labels import class_keys
from labelsieve.streams.decoding.decoder import Decoder
from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Message, Record
from labelsieve.streams.orders import concerns
from labelsieve.streams.transport import LostPositionError, Positions, Transport, any_recreated, reached

log = Log(__name__)

_BATCH = 5000
_PATIENCE_SECONDS = 0.25
_SWEEP_SECONDS = 2 * 86_400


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
        clock: Callable[[], float] | None = None,
    ) -> None:
        self._settings, self._transport, self._stop, self._clock = settings, transport, stop, clock or steady_clock()
        self._decoder = Decoder(settings.events)
        self._quiet_commits, self._routine_commits = Throttle(seconds=1), Throttle(seconds=20)
        self._publishing = ModelThrottle(seconds=0.5, bytes_per_second=2 * 2**20)
        self._model_saving = ModelThrottle(seconds=2, bytes_per_second=256 * 2**10)
        self._trimming = Throttle(seconds=30)
        self._busy = Throttle(seconds=1)
        """Due once no events have come for a while."""
        self._published_version, self._field_notes = 0, FieldNotes()
        self._heartbeat = Throttle(seconds=3600)
        """Kafka drops offsets that are not committed again within a week."""
        self._model_unsaved = self._uncommitted_answers = self._is_search_due = False
        with ExitStack() as opened:
            # Fence first: a predecessor could otherwise commit a snapshot after this one is read.
            self._writer = opened.enter_context(closing(transport.writer(learner_group(settings))))
            state = settings.topic("state")
            self._snapshot = Snapshot(state, _taken_from(latest_values(transport, state, stop)))
            self._sweep_until = self._snapshot.head.sweep_until if self._snapshot.head else None
            self._published = self._read_published(stop)
            self._topic_ids = transport.topic_ids([settings.topic("candidates"), settings.topic("labels")])
            self._committed = self._starting_positions()
            self._reader = opened.enter_context(
                closing(transport.reader([settings.topic(short) for short in inputs], self._committed))
            )
            self._look_back = opened.enter_context(closing(LookBack(settings, transport)))
            self._searches = settings.requests.look_back > 0 and "candidates" in inputs
            self._restore(rebuild, stop)
            self.close = opened.pop_all().close

    def status(self, fresh: bool = False) -> LearnerStatus:
        status = self._learner.status(fresh)
        return replace(status, model_version=self._published_version or status.model_version)

    @property
    def is_training(self) -> bool:
        return self._learner.is_training

    @property
    def is_busy(self) -> bool:
        """Whether there is work left that no lag shows."""
        return self.is_training or self._is_search_due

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
        self._learner.patience = self._patience(full=len(records) == _BATCH)
        if self._searches and (
            found := self._look_back.step(self._learner.to_search_for, self._busy.due(self._clock()))
        ):
            self._learner.join(*found)
        messages = self._learner.process([*self._examples_to_change(records), *records], now := self._clock())
        topics = {record.topic for record in records}
        self._uncommitted_answers |= self._settings.topic("labels") in topics
        if self._settings.topic("candidates") in topics:
            self._busy.wrote(now)
        self._is_search_due = self._searches and (self._look_back.is_searching or self._learner.is_search_due)
        examples = self._settings.topic("examples")
        if names := {each.key.decode() for each in messages if each.topic == examples and each.key and not each.value}:
            self._commit_forgetting(messages, names)
        elif self._learner.newly_redacted:
            self._commit(messages, everything=True, erase_previous=True)
            self._learner.newly_redacted = False
        else:
            # Scorers may be waiting for these labels before they start.
            self._commit(messages, everything=False, publish=not self._learner.has_seen_events)
        self._field_notes.write(self._learner.trainer)
        return len(records) == _BATCH

    def finish(self) -> None:
        """Commit all that pacing has held back."""
        self._commit([], everything=True)
        if self.is_training:
            self._learner.patience = None
            self._commit(self._learner.process([], self._clock()), everything=True)
        self._trim()

    def _examples_to_change(self, records: Sequence[Record]) -> list[Record]:
        """A change of many labels also holds for the examples that the learner has had no room for."""
        decoder, labels = self._decoder, self._settings.topic("labels")
        orders = list(decoder.orders(record for record in records if record.topic == labels))
        if not orders:
            return []
        topic, key = self._settings.topic("examples"), class_keys(self._settings.labels)
        examples: dict[bytes, Record] = {}
        with closing(self._transport.reader([topic])) as reader:
            for record in catch_up(self._transport, reader, topic, self._stop):
                if record.key and not self._learner.holds(record.key.decode(errors="replace")):
                    examples.pop(record.key, None)
                    with suppress(BadMessageError):
                        votes = decoder.example(record.value).all_votes
                        if any(concerns(order, vote, key) for order in orders for vote in votes):
                            examples[record.key] = record
        return list(examples.values())

    def _patience(self, full: bool) -> float | None:
        """Scorers start when the labels that were waiting have been committed, so those must be learned by then."""
        if self._learner.has_seen_events:
            return _PATIENCE_SECONDS
        more_to_come = full and not reached(self.positions(), self._transport.ends([self._settings.topic("labels")]))
        return 0.0 if more_to_come else None

    def _commit_forgetting(self, outputs: list[Message], names: set[str]) -> None:
        transport, topic = self._transport, self._settings.topic
        if not isinstance(transport, EmbeddedLog):
            self._sweep_until = self._clock() + _SWEEP_SECONDS
            self._commit(outputs, everything=True, erase_previous=True)
            return
        labels_read = self.positions().get((topic("labels"), 0), 0)
        scrub_log = partial(scrub, self._settings, transport, self._learner.forgotten, names, labels_read)
        scrub_log()  # Before the commit, so that a crash repeats it.
        self._commit(outputs, everything=True, erase_previous=True)
        if any(message.topic == topic("rejected") for message in outputs):
            scrub_log()
        transport.empty_journal()

    def _sweep(self, now: float) -> list[Message]:
        """Kafka cleans no segment that is still being written, and begins the next one only when a record comes."""
        if self._sweep_until is None:
            return []
        self._sweep_until, topic = self._sweep_until if now < self._sweep_until else None, self._settings.topic
        messages = [Message(topic(short), b"", None) for short in ("examples", "model")]
        # A record among the candidates also says that events have been scored.
        if any(at for (name, _), at in self._committed.items() if name == topic("candidates")):
            messages += [
                Message(topic("candidates"), None, each) for each in encode_report(Report(FORMAT_VERSION, Lot()))
            ]
        return messages

    def _commit(
        self, outputs: list[Message], everything: bool, erase_previous: bool = False, publish: bool = False
    ) -> None:
        now, positions = self._clock(), self.positions()
        if self._heartbeat.due(now):
            self._heartbeat.wrote(now)
            outputs, everything = outputs + self._sweep(now), True
        learner, idle = self._learner, self._busy.due(now)
        progress = learner.model_stage(), learner.event_bytes
        model = learner.new_model() if everything or publish or self._publishing.due(now, *progress, idle) else None
        with_model = everything or self._model_saving.due(now, *progress, idle)
        behind = positions != self._committed or (self._model_unsaved and with_model)
        # A trickle of events changes little, and after a crash it is simply read again.
        throttle = self._quiet_commits if idle or self._uncommitted_answers else self._routine_commits
        if not (everything or outputs or model or (behind and throttle.due(now))):
            return
        changes = learner.changes(with_model=with_model)
        messages = outputs + self._snapshot.update(
            changes, positions, self._topic_ids, erase_previous, self._sweep_until
        )
        if model:
            messages += self._published.write(model, erase_previous)
            self._publishing.wrote(now, len(model), *progress)
            self._published_version = learner.published_model().version
        self._writer.commit(messages, positions)
        self._committed, self._model_unsaved, self._uncommitted_answers = positions, not with_model, False
        self._quiet_commits.wrote(now)
        self._routine_commits.wrote(now)
        if changes.model:
            self._model_saving.wrote(now, len(changes.model), *progress)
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
        try:
            published = Slots(topic, "model", latest_values(self._transport, topic, stop))
        except NewerFormatError as error:
            raise UserError(f"Cannot replace the model in {topic}: {error}. Upgrade labelsieve.") from None
        published.release()
        return published

    def _starting_positions(self) -> Positions:
        head = self._snapshot.head
        if head is None:  # The group's offsets were committed with it.
            return self._transport.committed(learner_group(self._settings))
        recreated = any_recreated(head.topic_ids, self._topic_ids, self._settings.kafka.reset_lost_positions)
        return {place: at for place, at in head.positions.items() if place[0] not in recreated}

    def _restore(self, rebuild: bool, stop: threading.Event) -> None:
        saved, targets = self._snapshot.take_state(), read_targets(self._settings.targets)

        def start(state: SavedState | None = None) -> Learner:
            learner = Learner(self._settings, state, targets)
            learner.waiting.will_be_searched = self._settings.requests.look_back > 0
            return learner

        if self._snapshot.complete and not rebuild:
            self._learner = start(saved)
            return
        examples = latest_values(self._transport, self._settings.topic("examples"), stop)
        if not (saved.books or saved.entries or examples or self._committed):
            self._learner = start()
            return
        if not self._snapshot.complete:
            log.error("the snapshot is incomplete; taking its labels from the examples topic", examples=len(examples))
        self._learner = start(saved._replace(model=None))
        self._commit(self._learner.process(examples, self._clock()), everything=True)


def _taken_from(records: list[Record]) -> Iterator[Record]:
    """In order. The list lets go of each, so that a large state is not in memory twice."""
    records.reverse()
    while records:
        yield records.pop()
