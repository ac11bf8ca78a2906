"""An endless made-up stream, with a labeller, for a daemon that runs elsewhere."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, islice

import msgspec
from river.datasets.synth import Agrawal

from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Transport

_PREFIX = "demo-"
_EVENTS_PER_SECOND = 50
_ANSWER_SECONDS = 3
_RULES = (6, 3, 8)
"""Which of Agrawal's rules decides the class. The next takes over after _EVENTS_PER_RULE, as a drift."""
_EVENTS_PER_RULE = 45_000


def feed_until_stopped(settings: Settings, transport: Transport, stop: threading.Event) -> None:
    """An event carries its own "label", which is never a feature, so a restarted feeder can still answer for it."""
    _refuse_a_real_stream(settings, transport)
    events, topic = _applications(), settings.topic("events")
    first_seen: dict[str, float] = {}
    print(f"Sending {_EVENTS_PER_SECOND} made-up loan applications a second to {topic}.", flush=True)
    with closing(OpenRequests(settings, transport)) as requests:
        while not stop.is_set():
            now = time.monotonic()
            messages = [Message(topic, None, msgspec.json.encode(each)) for each in islice(events, _EVENTS_PER_SECOND)]
            requests.refresh()
            first_seen = {key: first_seen.get(key, now) for key in requests.open if key.startswith(_PREFIX)}
            for identifier in (key for key, seen in first_seen.items() if now - seen >= _ANSWER_SECONDS):
                label = msgspec.json.decode(requests.open[identifier].event).get("label")
                messages.append(requests.answer(identifier, label))
            transport.append(messages)
            stop.wait(now + 1 - time.monotonic())


def _refuse_a_real_stream(settings: Settings, transport: Transport) -> None:
    topic = settings.topic("events")
    if any(transport.ends([topic]).values()):
        with closing(transport.reader([topic])) as reader:
            if not all(f'"id":"{_PREFIX}'.encode() in (record.value or b"") for record in reader.read(100, 5)):
                raise UserError(
                    f"{topic} holds events of your own, and made-up labels would spoil their model. "
                    "Give the demo and its daemon another LABELSIEVE_NAME."
                )


def _applications() -> Iterator[Event]:
    for rule in cycle(_RULES):
        for fields, group in Agrawal(rule, balance_classes=True, perturbation=0.02).take(_EVENTS_PER_RULE):
            event = {str(name): value for name, value in fields.items()}
            yield {"id": f"{_PREFIX}{uuid.uuid4().hex[:16]}", **event, "label": "approve" if group else "decline"}
