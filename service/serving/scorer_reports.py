"""What scorers tell the learner, on the candidates topic."""

from collections.abc import Callable, Iterable, Iterator
from operator import add
from typing import Annotated, Any

import msgspec
from msgspec.structs import astuple

from labelsieve.learners.risk.betting import LEVELS
from labelsieve.service.serving.remarks import Remarks, Tally
from labelsieve.streams.messages import MAX_KEY_BYTES, Value

_MAX_EVENT_BYTES_PER_MESSAGE = 600_000
"""Leaves room under Kafka's default limit of 1 MiB."""
_BYTES_AROUND_AN_EVENT = 4000
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
_Signed = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
_Positive = Annotated[float, msgspec.Meta(ge=1e-300, le=1e300)]


class Scored(msgspec.Struct, array_like=True, gc=False):
    """An event with the prediction that was served for it."""

    id: str
    event: bytes
    prediction: Value | None
    expected_loss: _Amount
    """The served model's own chance of being wrong, or its expected squared error."""
    ratio_bound: float
    remarks: Remarks = Remarks()
    key: Annotated[bytes, msgspec.Meta(max_length=MAX_KEY_BYTES)] | None = None
    """Of its record."""


def unwrapped(row: object) -> Any:
    """The scored event in a candidate or a draw. Other rows of the state have such fields themselves, if at all."""
    return inner if isinstance(inner := getattr(row, "scored", None), Scored) else row


class Lot(msgspec.Struct, array_like=True, gc=False):
    """Totals over a run of events that share one draw for a quiz."""

    events: _Count = 0
    unpredicted: _Count = 0
    """Events whose prediction was null."""
    expected_loss: _Amount = 0.0
    mass: _Amount = 0.0
    """The sum of the events' weights in the quiz proposal. For a trickle of events, an estimate of it."""
    deviation: _Amount = 0.0
    """The sum of the expected losses' square roots, for the absolute error in regression."""
    automatic: _Count = 0
    compared: _Amount = 0.0
    """Events that both we and the baseline predicted."""
    lead: _Signed = 0.0
    """On those, the baseline's loss less ours, as expected."""
    spread: _Amount = 0.0
    """For classes, the events on which the two disagree."""

    @classmethod
    def total(cls, lots: Iterable[Lot]) -> Lot:
        return cls(*map(sum, zip(*map(astuple, lots), strict=True)))

    def __add__(self, other: Lot) -> Lot:
        return Lot(*map(add, astuple(self), astuple(other), strict=True))


class Draw(msgspec.Struct, array_like=True):
    """One event of a lot, drawn with probability mass / lot.mass."""

    scored: Scored
    mass: _Positive
    on_target: bool = False
    stakes: list[_Amount] = []
    """What each level of the gate bets on it."""
    evenness: _Amount = 1.0
    """Under 1 where the targets or the baseline have favoured it."""


class Report(msgspec.Struct, omit_defaults=True):
    """One lot. A report with no events carries what did not fit into the message of its lot."""

    version: int
    lot: Lot
    draw: Draw | None = None
    candidates: list[Scored] = []
    sample: list[Scored] = []
    sample_share: _Positive = 1.0
    """Each event's chance of being in `sample`."""
    tallies: dict[str, Tally] = {}
    """By class, for all lots of the batch."""
    baseline_tallies: dict[str, Tally] = {}

    def __post_init__(self) -> None:
        if self.lot.unpredicted > self.lot.events or (self.draw and not self.lot.events):
            raise ValueError("its lot has too few events")
        if self.draw and self.draw.mass > 1.001 * self.lot.mass:
            raise ValueError("its draw outweighs its lot")
        if self.draw and len(self.draw.stakes) not in (0, LEVELS):
            raise ValueError("its draw has the wrong number of stakes")

    def with_events(self, change: Callable[[Scored], Scored | None]) -> Report:
        """Each event is replaced by what `change` returns, or left out for None. The lot still counts it."""
        drawn = change(self.draw.scored) if self.draw else None
        draw = msgspec.structs.replace(self.draw, scored=drawn) if self.draw and drawn else None
        candidates, sample = (list(filter(None, map(change, each))) for each in (self.candidates, self.sample))
        return msgspec.structs.replace(self, draw=draw, candidates=candidates, sample=sample)


def encode_report(report: Report) -> Iterator[bytes]:
    """The report as one message, or as several where its events are large."""
    part = msgspec.structs.replace(report, candidates=[], sample=[])
    size = len(report.draw.scored.event) if report.draw else 0
    for name in ("candidates", "sample"):
        for scored in getattr(report, name):
            added = len(scored.event) + len(scored.key or b"") + _BYTES_AROUND_AN_EVENT
            if size and size + added > _MAX_EVENT_BYTES_PER_MESSAGE:
                yield msgspec.msgpack.encode(part)
                part, size = Report(report.version, Lot(), sample_share=report.sample_share), 0
            getattr(part, name).append(scored)
            size += added
    yield msgspec.msgpack.encode(part)


decode_report = msgspec.msgpack.Decoder(Report).decode
