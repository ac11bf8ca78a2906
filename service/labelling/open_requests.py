"""A labeller's view of the log: which requests still have no answer, and how to answer one."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from labelsieve.service.event_names import qualified
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.labels import label_reader
from labelsieve.streams.decoding.class_labels import spelling
from labelsieve.streams.decoding.decoder import Decoder, Label
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Message, Record, Request, Value
from labelsieve.streams.transport import Reader, Transport, read_until


class _Marks(msgspec.Struct):
    id: str | int | None = None
    forget: bool = False
    reopen: bool = False


class OpenRequests:
    """Follows the requests and the answers of all labellers. It stores nothing: the log has it all."""

    def __init__(self, settings: Settings, transport: Transport) -> None:
        self._settings, self._transport = settings, transport
        self._decoder = Decoder(settings.events)
        self._readers: dict[str, Reader] = {}
        self._closed: set[str] = set()
        self._with_events: set[str] = set()
        """Answers that brought an event are about that event, and not about others with its id."""
        self._found_classes: set[str] = set()
        self._latest_numbers: Value | None = None
        self._unconfirmed: dict[str, Label] = {}
        """Answers that are not among the examples yet. The learner may reject them."""
        self._hidden: dict[str, Request] = {}
        """Their requests."""
        self.open: dict[str, Request] = {}
        """Oldest first, as of the last refresh."""

    @property
    def classes(self) -> list[str]:
        """Those declared, or else those that the learner has accepted."""
        return [spelling(name) for name in self._settings.labels.classes] or sorted(self._found_classes)

    def refresh(self) -> None:
        # Examples outlast the labels topic, whose oldest answers may expire before their requests do.
        for record in self._new_records("examples"):
            self._take_example(record)
        for record in self._new_records("labels"):
            self._take_answer(record)
        for record in self._new_records("requests"):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                request = msgspec.json.decode(record.value or b"", type=Request)
                if request.id not in self._closed and not self._answered_with_event(request):
                    self.open[request.id] = request
        self._hide_answered()

    def answer(self, identifier: str, label: object, reopen: bool = False) -> Message:
        """A message for the labels topic. With `reopen`, a null label is neither a skip nor final."""
        body = {"id": identifier, "label": label} | ({"reopen": True} if reopen else {})
        return Message(self._settings.topic("labels"), identifier.encode(), msgspec.json.encode(body))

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
            self._close(record.key.decode(errors="replace"))
        with suppress(BadMessageError):
            example = self._decoder.answer(record.value)
            if example.label is not None:
                self._close(example.id)
            if isinstance(example.label, str):
                self._found_classes.add(example.label)
            elif isinstance(example.label, float | list):
                self._latest_numbers = example.label

    def _take_answer(self, record: Record) -> None:
        try:
            marks = msgspec.json.decode(record.value or b"", type=_Marks)
        except (ValueError, RecursionError):
            marks = _Marks()
        if marks.reopen:
            self._closed.discard(str(marks.id))
            self._unconfirmed.pop(str(marks.id), None)
        elif marks.forget:
            self._close(str(marks.id))
        else:
            with suppress(BadMessageError):
                answer = self._decoder.answer(record.value)
                if answer.label is not None:
                    self._read_label(answer.label)
                if answer.event is None:
                    if answer.label is None:
                        self._close(answer.id)
                    elif answer.id not in self._closed:
                        self._unconfirmed[answer.id] = answer.label
                    return
                self._with_events.add(qualified(answer.id, answer.event))
                for name in (answer.id, qualified(answer.id, answer.event)):
                    if name in self.open and self._answered_with_event(self.open[name]):
                        self._close(name)

    def _read_label(self, label: Label) -> None:
        """Raises BadMessageError if the learner, with the labels that it has, must reject this one."""
        numbers = [] if self._latest_numbers is None else [self._latest_numbers]
        label_reader(self._settings, numbers if self._settings.task == "regression" else list(self._found_classes))(
            label
        )

    def _hide_answered(self) -> None:
        """An answer that the learner rejects leaves its request open, and each new example may show that."""
        for name in self.open.keys() & self._unconfirmed:
            self._hidden[name] = self.open.pop(name)
        for name in list(self._hidden):
            try:
                self._read_label(self._unconfirmed[name])
            except (BadMessageError, KeyError):
                self._unconfirmed.pop(name, None)
                self.open[name] = self._hidden.pop(name)

    def _answered_with_event(self, request: Request) -> bool:
        return bool(self._with_events) and not self._with_events.isdisjoint(
            [request.id, qualified(request.id, bytes(request.event))]
        )

    def _close(self, identifier: str) -> None:
        self._closed.add(identifier)
        for each in (self.open, self._hidden, self._unconfirmed):
            each.pop(identifier, None)
