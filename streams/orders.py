"""Messages on the labels topic that change many labels at once. They have a "change" in the place of an "id"."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated

import msgspec

from labelsieve.streams.messages import Vote

Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class _Order(msgspec.Struct, tag_field="change", tag=str.lower, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Retract(_Order):
    """Sets aside a labeller's votes of a period, or with `undo` lets them count again."""

    labeller: str | None
    since: Moment | None = None
    until: Moment | None = None
    undo: bool = False

    def changes(self, vote: Vote) -> bool:
        """A vote without a time is older than any other."""
        from_then = self.since is None or (vote.time is not None and vote.time >= self.since)
        till_then = self.until is None or vote.time is None or vote.time <= self.until
        return vote.labeller == self.labeller and vote.retracted == self.undo and from_then and till_then

    def applied_to(self, vote: Vote) -> Vote:
        return msgspec.structs.replace(vote, retracted=not self.undo) if self.changes(vote) else vote


class Rename(_Order):
    old: str
    new: str


class Retire(_Order):
    name: str
    undo: bool = False


Order = Retract | Rename | Retire


def concerns(order: Order, vote: Vote, key: Callable[[object], str]) -> bool:
    """`key` is equal for all spellings of a class."""
    if isinstance(order, Retract):
        return order.changes(vote)
    return key(vote.label) == key(order.old if isinstance(order, Rename) else order.name)
