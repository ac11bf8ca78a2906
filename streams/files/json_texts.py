"""Cuts JSON Lines, a JSON array or a series of indented objects into the text of each record."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import batched, chain

import msgspec

from labelsieve.streams.decoding.standard import standard_json
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.files.unpacking import NOT_UTF8

_DOCUMENT = re.compile(rb"\s*(\[\s*([{\]]|$)|\{\s*\n|\{.*[,:\[{]\s*\n\s*[^{\s])")
"""The start of an array of objects, or of an object that goes on in the next line."""
_RECORDS_PER_BATCH = 2000

_decode_values = msgspec.json.Decoder(msgspec.Raw).decode_lines
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def json_texts(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Lines are passed on unread as they arrive, blank ones as empty texts, so that a bad one harms no other."""
    remaining = iter(blocks)
    start = next(remaining, b"").removeprefix(codecs.BOM_UTF8)
    if _DOCUMENT.match(start):
        for records in batched(_records(b"".join([start, *remaining])), _RECORDS_PER_BATCH, strict=False):
            yield [msgspec.json.format(record, indent=-1) for record in records]
    else:
        for lines in _whole_lines(chain([start], remaining)):
            # Files that were joined have a byte order mark in the middle.
            yield [line.removeprefix(codecs.BOM_UTF8).strip() for line in lines]


def _records(document: bytes) -> list[msgspec.Raw]:
    try:
        try:
            values = _decode_values(document)
        except ValueError, RecursionError:
            values = _decode_values(standard_json(document))
    except BadMessageError as error:
        raise UserError(NOT_UTF8 if error.reason == "invalid_utf8" else f"it is not valid JSON: {error}") from None
    return [record for value in values for record in (_decode_array(value) if _is_array(value) else [value])]


def _is_array(value: msgspec.Raw) -> bool:
    return memoryview(value)[0] == ord("[")


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    unfinished: list[bytes] = []
    for block in blocks:
        unfinished.append(block)
        if b"\n" in block:
            *lines, rest = b"".join(unfinished).split(b"\n")
            unfinished = [rest]
            yield lines
    yield [b"".join(unfinished)]
