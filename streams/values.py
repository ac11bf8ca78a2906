"""Reads one JSON value as a number, a token, text or a vector. A value that is none gives NaN or nothing."""

import binascii
import math
import struct
import unicodedata
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_MAX_TOKEN_LENGTH = 128
MAX_TAGS = 256


def as_number(value: Any) -> float:
    if value is None:
        return math.nan
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan


def as_numbers(values: Sequence[Any]) -> Floats:
    try:
        return np.frombuffer(struct.pack(f"{len(values)}d", *values))
    except struct.error, OverflowError:
        return np.array([value if type(value) is float else as_number(value) for value in values], np.float64)


def as_token(value: Any) -> str:
    """A category's name, the same for 1, 1.0 and "1" and for true and "True". Empty where there is none."""
    if type(value) is str:
        token = value.strip()[:_MAX_TOKEN_LENGTH]
        if not token.isascii():
            return unicodedata.normalize("NFC", token)
        return token.lower() if token in ("True", "TRUE", "False", "FALSE") else token
    if isinstance(value, float) and not math.isfinite(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).lower()[:_MAX_TOKEN_LENGTH] if isinstance(value, int | float) else ""


def as_tags(value: Any) -> list[str]:
    """The distinct tokens of a list. An object in it gives `key=token` for each member that is not a fraction."""
    tags: list[str] = []
    for item in value[:MAX_TAGS] if type(value) is list else [value]:
        if type(item) is dict:
            members = ((key, as_token(member)) for key, member in item.items() if type(member) is not float)
            tags += [as_token(f"{key}={token}") for key, token in members if token]
        else:
            tags.append(as_token(item))
    return [tag for tag in dict.fromkeys(tags[:MAX_TAGS]) if tag]


def as_text(value: Any) -> str:
    if type(value) is list:
        return " ".join(item for item in value[:MAX_TAGS] if type(item) is str)
    return value if type(value) is str else as_token(value)


def flattened(array: list[Any]) -> list[Any]:
    """The items of an array of arrays, such as an image."""
    while array and type(array[0]) is list:
        array = [item for row in array if type(row) is list for item in row]
    return array


def as_vector(value: Any) -> Floats | None:
    """From an array of numbers, also as JSON in a string, or from base64 of little-endian float32."""
    if type(value) is list:
        return as_numbers(flattened(value))
    if type(value) is not str:
        return None
    try:
        if value.startswith("["):
            return as_numbers(msgspec.json.decode(value, type=list[float]))
        packed = np.frombuffer(binascii.a2b_base64(value, strict_mode=True), "<f4")
    except ValueError:
        return None
    with np.errstate(invalid="ignore"):
        return packed.astype(np.float64)


def as_matrix(values: Sequence[Any] | Floats, length: int) -> Floats:
    """A row for each value; all NaN where it is not a vector of this length."""
    if isinstance(values, np.ndarray):
        return values if values.shape[1] == length else np.full((len(values), length), math.nan)
    matrix = np.empty((len(values), length))
    for row, value in enumerate(values):
        vector = as_vector(value)
        matrix[row] = vector if vector is not None and len(vector) == length else math.nan
    return matrix
