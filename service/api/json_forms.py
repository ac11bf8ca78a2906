"""Gives the values of Python, NumPy and pandas their form in JSON. It knows pandas' without importing it."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from labelsieve.streams.errors import BadMessageError

_MISSING_TYPES, _NAMED_TYPES = {"NAType", "NaTType"}, {"Interval", "Period"}


def to_json(value: object) -> bytes:
    """What is missing or not finite becomes null. Raises BadMessageError for what has no form."""
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadMessageError("invalid_json", str(error)) from None


def plain(value: object) -> Any:
    """As it comes back from JSON."""
    return msgspec.json.decode(to_json(value))


def event_json(event: Any) -> bytes:
    """Its keys may be whatever names a column."""
    if type(event) is dict and timedelta not in map(type, event.values()):
        try:
            return to_json(event)
        except BadMessageError:
            pass
    if isinstance(event, Mapping):
        event = {field_name(key): in_seconds(value) for key, value in event.items()}
    return to_json(event)


def field_name(key: object) -> str:
    if type(key) is str:
        return key
    try:
        return str(*plain({key: None}))
    except BadMessageError:
        return str(key)


def in_seconds(value: Any) -> Any:
    """For a duration, which msgspec would write as text that teaches nothing. Other values stay as they are."""
    return value.total_seconds() if isinstance(value, timedelta) else value


def is_missing(value: Any) -> bool:
    """None, NaN, NA or NaT."""
    if isinstance(value, float | Decimal | np.generic):
        return bool(value != value)
    return value is None or type(value).__name__ in _MISSING_TYPES


def _simpler(value: Any) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return _from_numpy(value)
    if type(value).__name__ in _MISSING_TYPES:
        return None
    if type(value).__name__ in _NAMED_TYPES:
        return str(value)
    if isinstance(value, timedelta):
        return in_seconds(value)
    if isinstance(value, Mapping):
        return dict(value)
    for method in ("isoformat", "tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a {type(value).__name__} has no form in JSON")


def _from_numpy(value: Any) -> object:
    # `tolist` would make nanoseconds a bare integer.
    if value.dtype.kind == "m":
        value = value / np.timedelta64(1, "s")
    elif value.dtype.kind == "M" and np.datetime_data(value.dtype)[0] == "ns":
        value = value.astype("datetime64[us]")
    return value.tolist()


def _from_decimal(value: Decimal) -> msgspec.Raw | None:
    return msgspec.Raw(str(value)) if value.is_finite() else None


_encode = msgspec.json.Encoder(enc_hook=_simpler, decimal_format=_from_decimal).encode
