"""Finds out how the daemon would read the events of a file or a topic."""

from collections import Counter
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path

import msgspec

from labelsieve.service.serving.quota import SAMPLE_SIZE
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.known import TASKS
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.encoding.fields import AnyField, Number
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.files.admission import Rejection
from labelsieve.streams.files.columns import LABEL
from labelsieve.streams.files.read import read_parts
from labelsieve.streams.sequences import Reservoir
from labelsieve.streams.transport import read_until


class FieldReport(msgspec.Struct):
    field: str
    kind: str
    columns: int
    why: str


class Inspection(msgspec.Struct):
    events: int
    with_id: int
    rejected: dict[str, int]
    """By reason."""
    first_rejected: dict[str, str]
    """What was wrong with the first of each reason."""
    classes: dict[str, int]
    fields: list[FieldReport]


def file_events(settings: Settings, path: Path, label: str | None, encoding: str) -> Generator[Event | BadMessageError]:
    for part in read_parts(path, label, encoding=encoding, events=settings.events):
        yield from [part.error] if isinstance(part, Rejection) else part


def topic_events(settings: Settings, topic: str) -> Generator[Event | BadMessageError]:
    """From the oldest message on. Nothing is created, and no group's position moves."""
    decoder = Decoder(settings.events)
    with open_transport(settings, create_topics=False) as transport, closing(transport.reader([topic])) as reader:
        for record in chain.from_iterable(read_until(reader, transport.ends([topic]))):
            try:
                yield decoder.event(record.value)[1]
            except BadMessageError as error:
                yield error


def inspect_events(events: Iterable[Event | BadMessageError], settings: Settings, labelled: bool) -> Inspection:
    """Infers the fields from a uniform sample of the size that the learner keeps."""
    decoder, read_label = Decoder(settings.events), TASKS[settings.task].label_reader(settings)
    sample = Reservoir[Event](SAMPLE_SIZE, settings.seed)
    rejected: Counter[str] = Counter()
    classes: Counter[str] = Counter()
    first_rejected: dict[str, str] = {}
    with_id = 0
    for event in events:
        try:
            if isinstance(event, BadMessageError):
                raise event
            sample.extend([event])
            with_id += decoder.identifier(event) is not None
            if labelled and event[LABEL] is not None and isinstance(label := read_label(event[LABEL]), str):
                classes[label] += 1
        except BadMessageError as error:
            rejected[error.reason] += 1
            first_rejected.setdefault(error.reason, error.detail)
    fields = list(map(_report, infer_encoding(sample.items(), [], settings.features).fields))
    return Inspection(sample.seen, with_id, dict(rejected), first_rejected, dict(classes.most_common()), fields)


def _report(field: AnyField) -> FieldReport:
    why = field.why
    if isinstance(field, Number):
        centre, scale = field.scale.centre, field.scale.scale
        why += f": centre {centre:.4g}, scale {scale:.4g}" if field.scale.varied else f": constant at {centre:.4g}"
    return FieldReport(".".join(field.path), field.kind, field.width, why)
