"""Finds out how the daemon would read the events of a file or a topic."""

import random
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import astuple

from labelsieve.service.jobs.export import stored_examples
from labelsieve.service.serving.leaning import leaning
from labelsieve.service.serving.quota import SAMPLE_SIZE
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.known import TASKS
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.decoding.keys import KEY_FIELD
from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.encoding.fields import AnyField
from labelsieve.streams.encoding.leaks import leaking_fields
from labelsieve.streams.encoding.trials import Jury
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.files.admission import Rejection
from labelsieve.streams.files.columns import LABEL
from labelsieve.streams.files.read import read_parts
from labelsieve.streams.messages import Example, Value
from labelsieve.streams.sequences import Reservoir
from labelsieve.streams.transport import read_until

_MOST_LABELS = 500


class FieldReport(msgspec.Struct, omit_defaults=True):
    field: str
    kind: str
    columns: int
    why: str
    weight: float | None = None
    """The field's share in what a model leans on, where there is one."""


class Inspection(msgspec.Struct):
    events: int
    with_id: int
    rejected: dict[str, int]
    """By reason."""
    first_rejected: dict[str, str]
    """What was wrong with the first of each reason."""
    classes: dict[str, int]
    fields: list[FieldReport]
    leaks: list[str]
    """The fields that give the label away."""


def file_events(settings: Settings, path: Path, label: str | None, encoding: str) -> Generator[Event | BadMessageError]:
    for part in read_parts(path, label, encoding=encoding, events=settings.events):
        yield from [part.error] if isinstance(part, Rejection) else part


def topic_events(settings: Settings, topic: str) -> Generator[Event | BadMessageError]:
    """From the oldest message on. Nothing is created, and no group's position moves."""
    decoder = Decoder(settings.events)
    with open_transport(settings, create_topics=False) as transport, closing(transport.reader([topic])) as reader:
        for record in chain.from_iterable(read_until(reader, transport.ends([topic]))):
            try:
                identifier, event, _ = decoder.record(record)
                yield event | {KEY_FIELD: identifier} if decoder.reads_keys else event
            except BadMessageError as error:
                yield error


def inspect_events(
    events: Iterable[Event | BadMessageError],
    settings: Settings,
    labelled: bool,
    stored: Sequence[tuple[Event, Value]] = (),
) -> Inspection:
    """Infers the fields from a uniform sample of the size that the learner keeps.

    Labels come with the events if those are `labelled`, and from `stored` examples.
    """
    decoder, read_label = Decoder(settings.events), TASKS[settings.task].label_reader(settings)
    sample = Reservoir[Event](SAMPLE_SIZE, settings.seed)
    examples = Reservoir[tuple[Event, Value]](_MOST_LABELS, settings.seed)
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
            if labelled and event[LABEL] is not None:
                examples.extend([(event, label := read_label(event[LABEL]))])
                classes.update([label] if isinstance(label, str) else [])
        except BadMessageError as error:
            rejected[error.reason] += 1
            first_rejected.setdefault(error.reason, error.detail)
    rows, pairs = sample.items(), [*stored, *examples.items()]
    random.Random(settings.seed).shuffle(pairs)
    known, labels = [each[0] for each in pairs], [each[1] for each in pairs]
    encoding = infer_encoding(rows, known, settings.features, Jury(labels))
    weights = _leaning(settings, encoding, rows, known, labels)
    fields, leaks = [_report(each, weights) for each in encoding.fields], leaking_fields(encoding.fields, known, labels)
    return Inspection(sample.seen, with_id, dict(rejected), first_rejected, dict(classes.most_common()), fields, leaks)


def daemons_examples(settings: Settings) -> list[tuple[Event, Value]]:
    """A uniform sample. It is empty if the daemon has never run."""
    with suppress(UserError), open_transport(settings, create_topics=False) as transport:
        kept = Reservoir[Example](_MOST_LABELS, settings.seed)
        kept.extend(list(stored_examples(settings, transport)))
        return [(msgspec.json.decode(each.event), each.label) for each in kept.items() if each.label is not None]
    return []


def _leaning(
    settings: Settings, encoding: Encoding, rows: list[Event], known: list[Event], labels: list[Value]
) -> dict[str, float]:
    if not (encoding.column_paths and len(set(map(str, labels))) > 1):
        return {}
    from labelsieve.service.training.fitting import Fitting  # It brings torch.

    x = encoding.encode(rows)
    model = Fitting(settings).from_scratch(encoding, x, encoding.encode(known), labels)
    return leaning(model, x) if model else {}


def _report(field: AnyField, weights: dict[str, float]) -> FieldReport:
    why = field.why
    if field.kind == "number":
        centre, scale, _, varied, _ = astuple(field.column_scales[0])
        why += f": centre {centre:.4g}, scale {scale:.4g}" if varied else f": constant at {centre:.4g}"
    name = ".".join(field.path)
    return FieldReport(name, field.kind, field.width, why, weights.get(name))
