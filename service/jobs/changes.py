"""What a retraction would do, and sending a change of many labels to the learner."""

import threading
from collections import Counter
from contextlib import closing
from datetime import datetime
from typing import NamedTuple

import msgspec

from labelsieve.service.jobs.export import stored_examples
from labelsieve.service.jobs.maintenance import catch_learner_up
from labelsieve.service.settings import Settings
from labelsieve.service.topics import catch_up
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Rejected, Value
from labelsieve.streams.orders import Order, Retract
from labelsieve.streams.transport import Transport


class Preview(NamedTuple):
    labels: Counter[str]
    """Of the votes that would change. Numbers count under the empty name."""
    first: datetime | None
    last: datetime | None
    alone: int
    """Of their events, those on which no other vote stands."""
    contested: int
    """Those on which another one stands, and disagrees."""
    quizzes: int
    labellers: list[str | None]
    """Everybody who has voted."""


def preview(settings: Settings, transport: Transport, order: Retract) -> Preview:
    catch_learner_up(settings, transport)
    labels, times, labellers, alone, contested, quizzes = (
        Counter[str](),
        list[datetime](),
        Counter[str | None](),
        0,
        0,
        0,
    )
    for example in stored_examples(settings, transport):
        labellers.update(vote.labeller for vote in example.all_votes)
        if changed := list(filter(order.changes, example.all_votes)):
            others = [vote.label for vote in example.all_votes if vote.stands and vote not in changed]
            labels.update(_name(vote.label) for vote in changed)
            times += filter(None, (vote.time for vote in changed))
            alone, contested = alone + (not others), contested + any(each != changed[0].label for each in others)
            quizzes += example.is_quiz
    first, last = min(times, default=None), max(times, default=None)
    return Preview(labels, first, last, alone, contested, quizzes, [name for name, _ in labellers.most_common()])


def carry_out(settings: Settings, transport: Transport, order: Order) -> None:
    """Returns once the learner has. Raises UserError if it refuses."""
    rejected, value = settings.topic("rejected"), msgspec.json.encode(order)
    start = transport.ends([rejected])
    transport.append([Message(settings.topic("labels"), None, value)])
    catch_learner_up(settings, transport)
    with closing(transport.reader([rejected], start)) as reader:
        for record in catch_up(transport, reader, rejected, threading.Event()):
            refusal = msgspec.json.decode(record.value or b"", type=Rejected)
            if refusal.source.topic == settings.topic("labels") and refusal.payload == value.decode():
                raise UserError(f"Nothing was changed: {refusal.detail}.")


def _name(label: Value) -> str:
    return label if isinstance(label, str) else ""
