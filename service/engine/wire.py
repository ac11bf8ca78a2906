"""Keeps out of the learner what it could not read: one such event would stop it at every start."""

import sys
from collections.abc import Callable

from msgspec.structs import replace

from labelsieve.service.serving.scorer_reports import Report, Scored, decode_report
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.streams.decoding.decoder import Decoder
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Record
from labelsieve.streams.options import EventOptions

# What was within the limits when it came stays, however they are set now.
_decoder = Decoder(
    EventOptions(max_bytes=sys.maxsize, max_depth=128, max_fields=sys.maxsize, max_vector_length=sys.maxsize)
)


def read_report(record: Record, set_aside: Callable[[Record, str, str], None]) -> Report | None:
    """`set_aside` gets what cannot be read, with the reason and the detail."""

    def readable(scored: Scored) -> Scored | None:
        try:
            return _vetted(scored)
        except BadMessageError as error:
            set_aside(replace(record, value=scored.event), error.reason, error.detail)
            return None

    try:
        report = decode_report(record.value or b"")
    except ValueError as error:
        set_aside(record, "bad_report", f"only scorers may write to this topic: {error}")
        return None
    if report.version > FORMAT_VERSION:
        raise UserError("a scorer of a newer release writes to the candidates topic; upgrade the learner first")
    return report.with_events(readable)


def _vetted(scored: Scored) -> Scored:
    """With its event as standard JSON. Raises BadMessageError."""
    text = _decoder.content(scored.event)[1]
    return scored if text is scored.event else replace(scored, event=text)


def vet_row(row: object) -> None:
    """Make any event in a row of the state standard JSON. Raises BadMessageError."""
    holder = getattr(row, "scored", row)
    if hasattr(holder, "event"):
        holder.event = _decoder.content(holder.event)[1]
