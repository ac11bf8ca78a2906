"""The file that is replayed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from labelsieve.service.replay.left_out import Cause, LeftOut
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import keys_of
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.admission import Part
from labelsieve.streams.files.columns import LABEL, missing_column
from labelsieve.streams.files.labels import OTHER_LABEL, find_path
from labelsieve.streams.files.read import read_parts
from labelsieve.streams.options import EventOptions


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    label: str
    encoding: str
    options: EventOptions

    def parts(self) -> Iterator[Part]:
        """Raises UserError at once, not when iterated, unless some row is an event."""
        parts, start = read_parts(self.path, self.label, encoding=self.encoding, events=self.options), list[Part]()
        for part in parts:
            start.append(part)
            if isinstance(part, Sequence):
                return chain(start, parts)
        left_out = LeftOut()
        list(left_out.events(start))
        raise self._unusable("has no rows" + " that are events" * bool(start), list(left_out.causes.values()))

    def events(self) -> Iterator[Sequence[Event]]:
        return LeftOut().events(self.parts())

    def field(self, name: str, nested: bool) -> str:
        """Another column than the label's, whose name may be spelled as freely."""
        names: set[str] = set()
        for rows in self.events():
            path = find_path(rows, OTHER_LABEL if name == LABEL else name)
            if path and path != (LABEL,) and (nested or len(path) == 1):
                return ".".join(path)
            names |= keys_of(rows) - {LABEL}
        raise missing_column(sorted(names), name)

    def without_labels(self, causes: Sequence[Cause]) -> UserError:
        return self._unusable(f"has no row with a usable value in the column {self.label!r}", causes)

    def _unusable(self, fault: str, causes: Sequence[Cause]) -> UserError:
        return UserError(". ".join([f"{self.path} {fault}", *map(str, causes)]))
