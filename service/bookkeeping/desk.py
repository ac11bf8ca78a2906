"""The requests that await one kind of labeller: people, or the machine."""

from collections.abc import Callable, Iterable
from itertools import takewhile

from labelsieve.service.bookkeeping.entry import Entry, MachineTurn
from labelsieve.service.settings import RequestOptions

_MOST_OPEN_BYTES = 128 * 2**20


class Desk:
    def __init__(
        self, options: RequestOptions, turn_of: Callable[[Entry], Entry | MachineTurn | None], entries: Iterable[Entry]
    ) -> None:
        """`turn_of` gives the part of an entry that has its request's state."""
        self._options, self.turn_of = options, turn_of
        self.open: dict[str, Entry] = {}
        """Oldest first."""
        self.wanted: dict[str, Entry] = {}
        self._open_bytes = 0
        self._sizes: dict[str, int] = {}
        for entry in sorted(filter(turn_of, entries), key=self.opened_at):
            self.follow(entry)

    def opened_at(self, entry: Entry) -> float:
        return turn.opened_at if (turn := self.turn_of(entry)) else 0.0

    @property
    def free_slots(self) -> int:
        return 0 if self._open_bytes > _MOST_OPEN_BYTES else max(self._options.max_open - len(self.open), 0)

    def follow(self, entry: Entry) -> None:
        """Call it whenever the state of the entry's request may have changed."""
        state = (turn := self.turn_of(entry)) and turn.state
        for name, entries in (("open", self.open), ("wanted", self.wanted)):
            if state != name:
                entries.pop(entry.id, None)
            elif entry.id not in entries:
                entries[entry.id] = entry
        self._open_bytes -= self._sizes.pop(entry.id, 0)
        if state == "open":
            self._open_bytes += self._sizes.setdefault(entry.id, len(entry.event))

    def overdue(self, now: float) -> list[Entry]:
        deadline = now - self._options.expire_seconds
        return list(takewhile(lambda entry: self.opened_at(entry) <= deadline, self.open.values()))
