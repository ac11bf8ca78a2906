"""Reads a call's body, a JSON array, as the messages of a topic."""

import json
from collections.abc import Callable, Sequence

import msgspec
from fastapi import Request

from labelsieve.service.web.problems import ProblemError
from labelsieve.streams.errors import BadMessageError

MOST_MESSAGES = 10_000
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


async def read_body(request: Request, most_bytes: int) -> bytes:
    too_large = ProblemError(413, "too_large", f"the body is over http.max_body_bytes ({most_bytes})")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most_bytes:
            raise too_large
    return bytes(body)


def messages_in(body: bytes) -> list[bytes]:
    try:
        messages = list(map(bytes, _split(body)))
    except ValueError, RecursionError:
        messages = _as_python_wrote_them(body)
    if len(messages) > MOST_MESSAGES:
        raise ProblemError(422, "too_many", f"a call takes at most {MOST_MESSAGES:,} messages")
    return messages


def decoded[Given, Read](
    messages: Sequence[Given], decode: Callable[[Given], Read], status_for: Callable[[Given], int] = lambda _: 422
) -> list[Read]:
    """One bad message refuses the whole call, so that it can be mended and sent again."""
    found: list[Read] = []
    try:
        found.extend(map(decode, messages))
    except BadMessageError as error:
        raise ProblemError.of_message(status_for(messages[len(found)]), len(found), error) from None
    return found


def _as_python_wrote_them(body: bytes) -> list[bytes]:
    """NaN stays, for the decoder: in an event it is null, and as a label it is an error."""
    try:
        if isinstance(messages := json.loads(body), list):
            return [json.dumps(each).encode() for each in messages]
    except ValueError, RecursionError:
        raise ProblemError(422, "invalid_json", "the body is not JSON in UTF-8") from None
    raise ProblemError(422, "not_an_array", "the body is a JSON array; put a single message in [ and ]")
