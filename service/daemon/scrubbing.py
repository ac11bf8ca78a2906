"""Takes forgotten events out of the topics of the embedded log. Kafka's topics cannot be edited."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress

import msgspec

from labelsieve.service.bookkeeping.forgotten import Forgotten
from labelsieve.service.event_names import place_of
from labelsieve.service.serving.scorer_reports import decode_report
from labelsieve.service.settings import Settings
from labelsieve.streams.decoding.decoder import Decoder
from labelsieve.streams.decoding.objects import BASE64_STARTS
from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Record, Rejected

_NEVER_ESCAPED = re.compile(r"[\w.:@ -]+", re.ASCII)
_POSITION = re.compile(r"0-([0-9]{1,18})")


class _Named(msgspec.Struct):
    id: str | int
    event: msgspec.Raw = msgspec.Raw()
    forget: bool = False


def scrub(settings: Settings, log: EmbeddedLog, forgotten: Forgotten, names: Collection[str], labels_read: int) -> None:
    """Labels from the offset `labels_read` on stay until the learner has counted them. It then scrubs again."""
    decoder, ids = Decoder(settings.events), {name.partition("#")[0] for name in names}
    hints = [each.encode() for each in ids] if all(map(_NEVER_ESCAPED.fullmatch, ids)) else None
    keys = "|".join(map(re.escape, {"id", settings.events.id_field.rpartition(".")[2]}))
    quoted_id = re.compile(rf'"(?:{keys})"\s*:\s*("(?:[^"\\]|\\.)*"|[0-9-]+)')

    def names_one(text: str) -> bool:
        """For what is not JSON, or is cut short."""
        with suppress(ValueError):
            return any(forgotten.name_of(str(msgspec.json.decode(each))) for each in quoted_id.findall(text))
        return False

    def is_event(record: Record) -> bool:
        try:
            given, _, text = decoder.record(record)
        except BadMessageError:
            return names_one((record.value or b"").decode(errors="replace"))
        return bool(forgotten.name_of(given or place_of(record), decoder.redactor.event(text)))

    def is_message(record: Record) -> bool:
        try:
            message = msgspec.json.decode(record.value or b"", type=_Named)
            return not message.forget and bool(forgotten.name_of(str(message.id), bytes(message.event) or None))
        except ValueError, RecursionError, AttributeError:
            return names_one((record.value or b"").decode(errors="replace"))

    def is_rejection(record: Record) -> bool:
        with suppress(ValueError):
            return names_one(msgspec.json.decode(record.value or b"", type=Rejected).payload or "")
        return False

    def cleaned_report(record: Record) -> bytes | None:
        with suppress(ValueError):
            return msgspec.msgpack.encode(forgotten.removed_from(decode_report(record.value or b"")))
        return record.value

    def deleting(matches: Callable[[Record], bool]) -> Callable[[Record], bytes | None]:
        return lambda record: None if matches(record) else record.value

    topic, offsets = settings.topic, [int(found[1]) for found in map(_POSITION.fullmatch, ids) if found]
    # An id may be in the key, or nested in base64.
    packed = [f'"{start}'.encode() for start in BASE64_STARTS if "." in settings.events.id_field]
    log.rewrite(topic("events"), deleting(is_event), None if decoder.reads_keys else hints and hints + packed, offsets)
    log.rewrite(topic("predictions"), deleting(is_message), hints)
    log.rewrite(topic("requests"), deleting(is_message), hints)
    if log.has_topic(topic("machine-requests")):
        log.rewrite(topic("machine-requests"), deleting(is_message), hints)
    log.rewrite(topic("labels"), deleting(lambda record: record.offset < labels_read and is_message(record)), hints)
    log.rewrite(topic("rejected"), deleting(is_rejection), hints)
    log.rewrite(topic("candidates"), cleaned_report, hints)
