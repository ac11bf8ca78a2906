"""Finds out how the daemon would read the events of a file or a topic."""

from collections import Counter
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

import msgspec

from labelsieve.service.serving.quota import SAMPLE_SIZE
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding.class_labels import ClassNames
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.encoding.fields import AnyField, Number
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.files.columns import LABEL
from labelsieve.streams.files.read import read_rows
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
    classes: dict[str, int]
    fields: list[FieldReport]


def file_values(path: Path, label: str | None) -> Generator[bytes | None]:
    for rows in read_rows(path, label):
        yield from map(msgspec.json.encode, rows)


def topic_values(settings: Settings, topic: str) -> Generator[bytes | None]:
    """From the oldest message on. Nothing is created, and no group's position moves."""
    with open_transport(settings, create_topics=False) as transport, closing(transport.reader([topic])) as reader:
        for records in read_until(reader, transport.ends([topic])):
            yield from (record.value for record in records)


def inspect_values(values: Iterable[bytes | None], settings: Settings, count_classes: bool) -> Inspection:
    """Infers the fields from a uniform sample of the size that the learner keeps."""
    decoder, names = Decoder(settings.events), ClassNames(settings.labels)
    sample = Reservoir[Event](SAMPLE_SIZE, settings.seed)
    rejected: Counter[str] = Counter()
    classes: Counter[str] = Counter()
    with_id = 0
    for value in values:
        try:
            identifier, event, _ = decoder.event(value)
            sample.extend([event])
            with_id += identifier is not None
            if count_classes and event[LABEL] is not None:
                classes[names.resolve(event[LABEL])] += 1
        except BadMessageError as error:
            rejected[error.reason] += 1
    fields = infer_encoding(sample.items(), [], settings.features).fields
    return Inspection(sample.seen, with_id, dict(rejected), dict(classes.most_common()), list(map(_report, fields)))


def _report(field: AnyField) -> FieldReport:
    why = field.why
    if isinstance(field, Number):
        centre, scale = field.scale.centre, field.scale.scale
        why += f": centre {centre:.4g}, scale {scale:.4g}" if field.scale.varied else f": constant at {centre:.4g}"
    return FieldReport(".".join(field.path), field.kind, field.width, why)
