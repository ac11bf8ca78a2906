"""What labelling tools read from the log: the new records of a topic, and the classes that may be given."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from labelsieve.service.class_changes import ClassChanges
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.class_labels import spelling
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Example, Record, Value
from labelsieve.streams.orders import Rename, Retire
from labelsieve.streams.transport import Reader, Transport, read_until


class Follower:
    def __init__(self, settings: Settings, transport: Transport) -> None:
        self._settings, self._transport = settings, transport
        self._readers: dict[str, Reader] = {}

    def new_records(self, short: str) -> Iterator[Record]:
        topic = self._settings.topic(short)
        if short not in self._readers:
            self._readers[short] = self._transport.reader([topic])
        for records in read_until(self._readers[short], self._transport.ends([topic])):
            yield from records

    def rewind(self, short: str) -> None:
        if reader := self._readers.pop(short, None):
            reader.close()

    def close(self) -> None:
        for short in list(self._readers):
            self.rewind(short)


class KnownClasses:
    """It learns of renamed and retired ones from the labels topic, and so for as long as that keeps them."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.changes = settings, ClassChanges(settings.labels)
        self._accepted: dict[str | None, Value] = {}
        """Each class that the learner has accepted, or its latest numbers."""

    @property
    def names(self) -> list[str]:
        """Those declared, or else those that are described or that the learner has accepted."""
        changes = self.changes
        accepted = {changes.current(name) for name in self._accepted if name} | set(changes.named)
        declared = [spelling(name) for name in changes.options.classes]
        return declared or sorted(name for name in accepted if not changes.was_retired(name))

    @property
    def descriptions(self) -> dict[str, str | None]:
        """For each of `names`."""
        texts = {self.changes.key(name): text for name, text in self.changes.options.descriptions.items()}
        return {name: texts.get(self.changes.key(name)) for name in self.names}

    def take(self, news: Example | Rename | Retire) -> None:
        if not isinstance(news, Example):
            with suppress(BadMessageError):
                self.changes.apply(news)
        elif news.label is not None:
            self._accepted[news.label if isinstance(news.label, str) else None] = news.label

    def read(self, label: object) -> Value:
        """As the learner would. Raises BadMessageError."""
        return self.reader()(label)

    def reader(self) -> Callable[[object], Value]:
        """For several labels in a row."""
        task, settings = TASKS[self._settings.task], self.changes.applied_to(self._settings)
        known = self.names if task.has_classes else list(self._accepted.values())
        return self.changes.reading(task.label_reader(settings, known))
