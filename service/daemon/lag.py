"""How far a role's group is behind its input."""

from collections.abc import Sequence
from typing import NamedTuple

from labelsieve.service.settings import Settings
from labelsieve.service.topics import learner_group, scorer_group
from labelsieve.streams.transport import Positions, Transport

_INPUTS = {"scorer": (scorer_group, ["events"]), "learner": (learner_group, ["candidates", "labels"])}


class Backlog(NamedTuple):
    ends: Positions
    lag: dict[str, int]
    """Offsets not yet committed, by the topic's short name."""

    @property
    def empty(self) -> bool:
        return not any(self.lag.values())


def measure_backlog(settings: Settings, transport: Transport, roles: Sequence[str]) -> Backlog:
    """Name the scorer first: it writes the learner's input, so an empty backlog then means that all is done."""
    backlog = Backlog({}, {})
    for group, inputs in map(_INPUTS.__getitem__, roles):
        ends = transport.ends([settings.topic(short) for short in inputs])
        committed = transport.committed(group(settings))
        backlog.ends.update(ends)
        for short in inputs:
            places = [place for place in ends if place[0] == settings.topic(short)]
            backlog.lag[short] = sum(max(ends[place] - committed.get(place, 0), 0) for place in places)
    return backlog
