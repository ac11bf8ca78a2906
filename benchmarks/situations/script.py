"""What happens in one run: the events, the labeller's answers, and the labels that come by themselves."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from labelsieve.streams.decoding.decoder import Event

BUDGET = 0.05


class Row(NamedTuple):
    event: Event
    label: str
    """The truth, on which error is judged."""
    answer: str | None
    """What the labeller says when asked. None is a skip."""
    judged: bool = True


@dataclass(frozen=True)
class Script:
    rows: list[Row]
    spare: list[Row]
    """More of the same stream, from which labels can be imported."""
    seed: int
    taught: Mapping[int, Sequence[Sequence[Row]]] = field(default_factory=dict)
    """Imports, by the row before which they come."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    batch: int = 50
    delay: int = 0
    """Events between a request and its answer."""
    first_answer_at: int = 0
    restart_every: int | None = None
    noisy: bool = False
    """The labeller errs throughout, so confidence can only be the chance of agreeing with them."""
    slips: float = 0
    """The share of answers that are wrong at first, and corrected with the next batch."""

    @classmethod
    def of(cls, events: Sequence[Event], count: int, seed: int) -> Self:
        """The first `count` of these events, each with its "label", are the stream. Its first third is not judged."""
        rows = [Row({k: v for k, v in each.items() if k != "label"}, each["label"], each["label"]) for each in events]
        return cls(rows[:count], rows[count:], seed).judging(1 / 3)

    @property
    def classes(self) -> list[str]:
        """The commonest first."""
        return [name for name, _ in Counter(row.label for row in self.rows).most_common()]

    @property
    def numbers(self) -> list[str]:
        return [name for name, value in self.rows[0].event.items() if isinstance(value, float)]

    @property
    def all_settings(self) -> dict[str, Any]:
        return {"budget": f"{BUDGET:.0%}", "seed": self.seed, **self.settings}

    def random(self) -> random.Random:
        return random.Random(self.seed)

    def at(self, share: float) -> int:
        """The start of the batch that lies this far into the stream."""
        return round(share * len(self.rows) / 50) * 50

    def judging(self, start: float, stop: float = 1) -> Self:
        span = range(self.at(start), self.at(stop))
        return replace(self, rows=[row._replace(judged=at in span) for at, row in enumerate(self.rows)])

    def changed(self, change: Callable[[Row], Row], start: int = 0, stop: int | None = None) -> Self:
        span = range(start, len(self.rows) if stop is None else stop)
        return replace(self, rows=[change(row) if at in span else row for at, row in enumerate(self.rows)])

    def with_events(self, change: Callable[[Event], Event], start: int = 0) -> Self:
        return self.changed(lambda row: row._replace(event=change(row.event)), start)

    def with_answers(self, answer: Callable[[Row], str | None], start: int = 0, answers: int | None = None) -> Self:
        """For about this many answers from the row `start`, or for good."""
        stop = None if answers is None else start + round(answers / BUDGET)
        return self.changed(lambda row: row._replace(answer=answer(row)), start, stop)

    def with_rows(self, rows: Iterable[Row]) -> Self:
        return replace(self, rows=list(rows))

    def with_settings(self, **settings: Any) -> Self:
        return replace(self, settings={**self.settings, **settings})
