"""From the learner's input records to typed messages.

What it could not read is kept out: one such event would stop it at every start.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from labelsieve.service.serving.scorer_reports import Report, Scored, decode_report, unwrapped
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.streams.decoding.decoder import Decoder, Said
from labelsieve.streams.decoding.redaction import Redactor
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Example, Record
from labelsieve.streams.options import NO_LIMITS

# What was within the limits when it came stays, however they are set now.
_decoder = Decoder(NO_LIMITS)


SetAside = Callable[[Record, BadMessageError], None]


class Heard(NamedTuple):
    said: Said | Example
    record: Record
    """What a rejection quotes."""


def read_answers(records: Iterable[Record], decoder: Decoder, examples: str, reject: SetAside) -> list[Heard]:
    """Records of the labels topic, and of the topic named `examples`."""
    answers: list[Heard] = []
    for record in records:
        try:
            answers.append(
                Heard((decoder.example if record.topic == examples else decoder.answer)(record.value), record)
            )
        except BadMessageError as error:
            reject(record, error)
    return answers


def read_report(record: Record, redactor: Redactor, set_aside: SetAside) -> Report | None:
    def readable(scored: Scored) -> Scored | None:
        try:
            vet_row(redactor, scored)
            return scored
        except BadMessageError as error:
            set_aside(replace(record, value=scored.event), error)
            return None

    try:
        report = decode_report(record.value or b"")
    except ValueError as error:
        set_aside(record, BadMessageError("bad_report", f"only scorers may write to this topic: {error}"))
        return None
    if report.version > FORMAT_VERSION:
        raise UserError("a scorer of a newer release writes to the candidates topic; upgrade the learner first")
    return report.with_events(readable)


def vet_row(redactor: Redactor, row: object) -> bool:
    """Make any event in a row of the state standard JSON, and redact it. Returns whether that has changed it."""
    holder = unwrapped(row)
    if not hasattr(holder, "event"):
        return False
    before, holder.event = holder.event, redactor.event(_decoder.content(holder.event)[1])
    return holder.event is not before
