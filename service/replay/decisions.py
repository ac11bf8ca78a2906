"""The file of `replay --decisions`: a line per row, in order."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.errors import BadMessageError, UserError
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

    def __init__(self, scratch: IO[bytes], decoder: Decoder) -> None:
        self._scratch = scratch
        self._decoder = decoder
        self._rows = 0

    def add(self, rows: Sequence[Event], served: Predictions) -> None:
        ids = [given or f"{number}" for number, given in enumerate(self._ids(rows), self._rows)]
        self._rows += len(rows)
        decisions = map(Decision, ids, *served[:4], served.autos, served.leading, strict=True)
        self._scratch.write(msgspec.json.Encoder().encode_lines(decisions))

    def _ids(self, rows: Sequence[Event]) -> Sequence[str | None]:
        try:
            return self._decoder.identifiers(rows)
        except BadMessageError:
            return [self._ids([row])[0] for row in rows] if len(rows) > 1 else [None]


@contextmanager
def decision_log(path: Path, decoder: Decoder, requested: Mapping[str, Mapping[int, str]]) -> Iterator[DecisionLog]:
    """Collects predictions, and on leaving writes them to `path` with the kinds that `requested` then holds by key."""
    try:
        # Fails now, not after a long run, yet leaves an earlier file as it is until there is a new one.
        path.open("ab").close()
        with tempfile.TemporaryFile() as scratch:
            yield DecisionLog(scratch, decoder)
            scratch.seek(0)
            with path.open("wb") as out:
                for row, line in enumerate(scratch):
                    kinds = _encode({key: by_row.get(row) for key, by_row in requested.items()})
                    out.write(b"%b,%b\n" % (line.removesuffix(b"}\n"), kinds[1:]))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
