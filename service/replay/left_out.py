"""The rows and labels of a replayed file that the daemon would reject."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from labelsieve.ops.wording import counted
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.files.admission import Part, Rejection


@dataclass
class Cause:
    first: Rejection
    only_the_label: bool
    """Then the row is still predicted."""
    rows: int = 0

    def __str__(self) -> str:
        what = counted(self.rows, "label" if self.only_the_label else "row")
        error, row = self.first.error, self.first.row + 1
        return f"Left out {what} as {error.reason}, first in row {row:,}: {error.detail}"


class LeftOut:
    """Events are numbered from 0 as they are replayed, so after a rejected row they are not the file's numbers."""

    def __init__(self) -> None:
        self.causes: dict[str, Cause] = {}
        self.rows: dict[int, str] = {}
        """The reason for each row of the file that is no event."""
        self._events_before: list[int] = []

    def events(self, parts: Iterable[Part]) -> Iterator[Sequence[Event]]:
        for part in parts:
            if isinstance(part, Rejection):
                self._events_before.append(part.row - len(self.rows))
                self.rows[part.row] = part.error.reason
                self._count(part, only_the_label=False)
            else:
                yield part

    def reject_label(self, event: int, error: BadMessageError) -> None:
        self._count(Rejection(self.row_of(event), error), only_the_label=True)

    def row_of(self, event: int) -> int:
        return event + bisect_right(self._events_before, event)

    def _count(self, rejection: Rejection, only_the_label: bool) -> None:
        self.causes.setdefault(rejection.error.reason, Cause(rejection, only_the_label)).rows += 1
