"""Taking the labelled examples out of the log. A running daemon is not disturbed."""

import threading
from collections.abc import Iterator
from typing import Any

import msgspec

from labelsieve.service.settings import Settings
from labelsieve.service.topics import latest_values
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Example
from labelsieve.streams.transport import Transport


def examples(settings: Settings, transport: Transport, flat: bool) -> Iterator[dict[str, Any]]:
    """Each label as it now stands. `flat` makes the event's fields columns beside it."""
    topic = settings.topic("examples")
    for record in latest_values(transport, topic, threading.Event()):
        try:
            example = msgspec.json.decode(record.value or b"", type=Example)
            event = msgspec.json.decode(example.event, type=dict[str, Any])
        except msgspec.DecodeError, UnicodeDecodeError:
            raise UserError(
                f"offset {record.offset} of {topic} is not an example; only the learner may write there"
            ) from None
        if example.label is not None:
            row = {"id": example.id, "label": example.label, "kind": example.kind, "probability": example.probability}
            yield _with_fields(row, event) if flat else row | {"event": event}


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
