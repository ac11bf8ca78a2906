"""Taking the labelled examples out of the log. A running daemon is not disturbed."""

import threading
from collections.abc import Iterator
from typing import Any

import msgspec

from labelsieve.service.settings import Settings
from labelsieve.service.topics import latest_values
from labelsieve.streams.decoding.redaction import Redactor
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Example
from labelsieve.streams.transport import Transport


def examples(settings: Settings, transport: Transport, flat: bool) -> Iterator[dict[str, Any]]:
    """Each label as it now stands. `flat` makes the event's fields columns beside it."""
    for example in stored_examples(settings, transport):
        if example.label is not None:
            row, event = example.exported(), msgspec.json.decode(example.event)
            yield _with_fields(row, event) if flat else row | {"event": event}


def stored_examples(settings: Settings, transport: Transport) -> Iterator[Example]:
    topic, redactor = settings.topic("examples"), Redactor(settings.events.redact)
    for record in latest_values(transport, topic, threading.Event()):
        try:
            example = msgspec.json.decode(record.value or b"", type=Example)
            msgspec.json.decode(example.event, type=dict[str, msgspec.Raw])
        except msgspec.DecodeError, UnicodeDecodeError:
            raise UserError(
                f"offset {record.offset} of {topic} is not an example; only the learner may write there"
            ) from None
        example.event = msgspec.Raw(redactor.event(bytes(example.event)))
        yield example


def _with_fields(row: dict[str, Any], event: dict[str, Any]) -> dict[str, Any]:
    if str(event.get("id")) == row["id"]:
        del event["id"]
    for name, value in event.items():
        # A label that came inside the event must not take a name under which it would be read back as a feature.
        if name != "label":
            column = name
            while column in row or (column != name and column in event):
                column = f"event.{column}"
            row[column] = value
    return row
