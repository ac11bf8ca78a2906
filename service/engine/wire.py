"""From the learner's input records to typed messages.

What it could not read is kept out: one such event would stop it at every start.
"""

import sys
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from labelsieve.service.serving.scorer_reports import Report, Scored, decode_report
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.streams.decoding.decoder import Answer, Decoder, Forget
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Record
from labelsieve.streams.options import EventOptions

# What was within the limits when it came stays, however they are set now.
_decoder = Decoder(
    EventOptions(max_bytes=sys.maxsize, max_depth=128, max_fields=sys.maxsize, max_vector_length=sys.maxsize)
)


SetAside = Callable[[Record, BadMessageError], None]


def read_answers(records: Iterable[Record], decoder: Decoder, examples: str, reject: SetAside) -> list[Answer | Forget]:
    """Records of the labels topic, and of the topic named `examples`."""
    answers: list[Answer | Forget] = []
    for record in records:
        try:
            answer = decoder.example(record.value) if record.topic == examples else decoder.answer(record.value)
            answers.append(answer._replace(source=record) if isinstance(answer, Answer) else answer)
        except BadMessageError as error:
            reject(record, error)
    return answers


def read_report(record: Record, set_aside: SetAside) -> Report | None:
    def readable(scored: Scored) -> Scored | None:
        try:
            return _vetted(scored)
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


def _vetted(scored: Scored) -> Scored:
    """With its event as standard JSON. Raises BadMessageError."""
    text = _decoder.content(scored.event)[1]
    return scored if text is scored.event else replace(scored, event=text)


def vet_row(row: object) -> None:
    """Make any event in a row of the state standard JSON. Raises BadMessageError."""
    holder = getattr(row, "scored", row)
    if hasattr(holder, "event"):
        holder.event = _decoder.content(holder.event)[1]
