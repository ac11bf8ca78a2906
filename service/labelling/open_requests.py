"""A labeller's view of the log: which requests still have no answer, and how to answer one."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import msgspec

from labelsieve.service.event_names import qualified
from labelsieve.service.request_life import Move, Stage, after
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.class_labels import spelling
from labelsieve.streams.decoding.decoder import Answer, Decoder, Forget, Label
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Message, Record, Request, Value
from labelsieve.streams.transport import Reader, Transport, read_until


class OpenRequests:
    """Follows the requests and the answers of all labellers. It stores nothing: the log has it all."""

    def __init__(self, settings: Settings, transport: Transport) -> None:
        self._settings, self._transport = settings, transport
        self._decoder, self._task = Decoder(settings.events), TASKS[settings.task]
        self._readers: dict[str, Reader] = {}
        self._confirmed: dict[str, Stage] = {}
        """What the examples say. They come later than the answers, and outlast them."""
        self._moves: dict[str, list[tuple[int, Move, Label | None]]] = defaultdict(list)
        """By id; or, where the answer brought an event, by the name that only that event has."""
        self._order = count()
        self._accepted: dict[str | None, Value] = {}
        """Each class that the learner has accepted, or its latest numbers."""
        self._unsettled: dict[str, tuple[Request, str]] = {}
        """Each with its event's name. An answered one stays until it is confirmed, as the learner may reject it."""
        self.open: dict[str, Request] = {}
        """Oldest first, as of the last refresh."""

    @property
    def classes(self) -> list[str]:
        """Those declared, or else those that the learner has accepted."""
        return [spelling(name) for name in self._settings.labels.classes] or sorted(filter(None, self._accepted))

    def refresh(self) -> None:
        for record in self._new_records("examples"):
            self._take_example(record)
        for record in self._new_records("labels"):
            with suppress(BadMessageError):
                self._take_answer(self._decoder.answer(record.value))
        for record in self._new_records("requests"):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                request = msgspec.json.decode(record.value or b"", type=Request)
                if request.id not in self._confirmed or self._stage(request.id) is Stage.OPEN:
                    self._unsettled[request.id] = request, qualified(request.id, bytes(request.event))
        self.open = {}
        for name, (request, event_name) in list(self._unsettled.items()):
            if (stage := self._stage(name, event_name)) is Stage.OPEN:
                self.open[name] = request
            elif stage is not Stage.LABELLED or self._confirmed.get(name) is stage:
                del self._unsettled[name]

    def answer(self, identifier: str, label: object, reopen: bool = False) -> Message:
        """A message for the labels topic. With `reopen`, a null label makes the request open again."""
        body = {"id": identifier, "label": label} | ({"reopen": True} if reopen else {})
        return Message(self._settings.topic("labels"), identifier.encode(), msgspec.json.encode(body))

    def skip(self, identifier: str) -> list[Message]:
        """Nothing unless the request is open: a null would retract the label of whoever has answered meanwhile."""
        return [self.answer(identifier, None)] if identifier in self.open else []

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()

    def _new_records(self, short: str) -> Iterator[Record]:
        topic = self._settings.topic(short)
        if short not in self._readers:
            self._readers[short] = self._transport.reader([topic])
        for records in read_until(self._readers[short], self._transport.ends([topic])):
            yield from records

    def _take_example(self, record: Record) -> None:
        # The learner names each event that it forgets under an id.
        if record.value is None and record.key:
            self._confirmed[record.key.decode(errors="replace")] = Stage.FORGOTTEN
        with suppress(BadMessageError):
            identifier, label, *_ = self._decoder.example(record.value)
            # A retraction does not say whether its request was opened again. The answer does.
            self._confirmed[identifier] = Stage.OPEN if label is None else Stage.LABELLED
            if isinstance(label, str | float | list):
                self._accepted[label if isinstance(label, str) else None] = label

    def _take_answer(self, answer: Answer | Forget) -> None:
        if isinstance(answer, Forget):
            self._moves[answer.id].append((next(self._order), Move.FORGET, None))
            return
        name = answer.id if answer.event is None else qualified(answer.id, answer.event)
        self._moves[name].append((next(self._order), move := Move.of(answer.label, answer.reopen), answer.label))
        if move is Move.REOPEN and answer.id not in self._unsettled and "requests" in self._readers:
            # Settled requests are not kept, so the topic is read again.
            self._readers.pop("requests").close()
            self._unsettled = {}

    def _stage(self, name: str, event_name: str = "") -> Stage:
        stage = self._confirmed.get(name, Stage.OPEN)
        for _, move, label in sorted([*self._moves.get(name, ()), *self._moves.get(event_name, ())]):
            with suppress(BadMessageError):
                if label is not None:
                    self._task.label_reader(self._settings, list(self._accepted.values()))(label)
                stage, _ = after(stage, move)
        return stage
