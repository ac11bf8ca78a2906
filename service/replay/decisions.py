"""The file of `replay --decisions`: a line per row, in order."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

import msgspec

from labelsieve.service.replay.run import Replay
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Value

_encode = msgspec.json.encode


class Decision(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    prediction: Value | None
    confidence: float | None
    low: Value | None = None
    high: Value | None = None
    auto: bool | None = None
    probabilities: dict[str, float] | None = None


class DecisionLog:
    """A row can be requested some batches after it was predicted, so lines wait in a scratch file until the end."""

    def __init__(self, scratch: IO[bytes], replay: Replay, with_machine: bool) -> None:
        self._scratch, self._replay = scratch, replay
        self._requested = {"request": replay.requested}
        if with_machine:
            self._requested["machine_request"] = replay.machine_requested

    def add(self, served: Predictions) -> None:
        """The replay's last batch."""
        replay = self._replay
        numbered = enumerate(replay.given_ids, replay.events - len(replay.given_ids))
        ids = [given or f"{replay.left_out.row_of(event)}" for event, given in numbered]
        decisions = map(Decision, ids, *served[:4], served.autos, served.leading, strict=True)
        self._scratch.write(msgspec.json.Encoder().encode_lines(decisions))

    def lines(self) -> Iterator[bytes]:
        self._scratch.seek(0)
        rejected, events = self._replay.left_out.rows, count()
        for row in range(self._replay.events + len(rejected)):
            if row in rejected:
                line = _encode(Decision(f"{row}", None, None))
                rest = dict.fromkeys(self._requested) | {"rejected": rejected[row]}
            else:
                line, event = self._scratch.readline(), next(events)
                rest = {key: kinds.get(event) for key, kinds in self._requested.items()}
            yield b"%b,%b\n" % (line.rstrip().removesuffix(b"}"), _encode(rest)[1:])


@contextmanager
def decision_log(path: Path, replay: Replay, with_machine: bool) -> Iterator[DecisionLog]:
    """Collects predictions, and on leaving writes them to `path` with the requests that were made."""
    try:
        # Fails now, not after a long run, yet leaves an earlier file as it is until there is a new one.
        path.open("ab").close()
        with tempfile.TemporaryFile() as scratch:
            yield (log := DecisionLog(scratch, replay, with_machine))
            with path.open("wb") as out:
                out.writelines(log.lines())
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
