"""Makes standard JSON of what programs write in its place."""

import json

import msgspec

from labelsieve.streams.errors import BadMessageError


def standard_json(value: bytes) -> bytes:
    """Rewrite the JSON of Python and pandas, whose NaN and Infinity become null, so that any reader takes it."""
    try:
        text = _as_json(json.loads(value.decode("utf-8-sig")))
        msgspec.json.decode(text)
    except UnicodeError:
        raise BadMessageError("invalid_utf8", "the message is not valid UTF-8") from None
    except RecursionError:
        raise BadMessageError("too_deep", "nested deeper than events.max_depth") from None
    except ValueError as error:
        raise BadMessageError("invalid_json", str(error)) from None
    return text


def _as_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # Half of an emoji, left where a text was cut short. It becomes a question mark.
        return msgspec.json.encode(json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace")))
