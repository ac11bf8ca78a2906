"""The OpenAPI description. Bodies are read by the topics' own decoder, so their schemas are written here."""

from typing import Any, get_args

import msgspec

from labelsieve.service.settings import Settings
from labelsieve.service.web.bodies import MOST_MESSAGES
from labelsieve.streams.decoding.class_labels import MAX_CLASS_LENGTH
from labelsieve.streams.decoding.decoder import MAX_ID_LENGTH, MAX_LABELLER_LENGTH
from labelsieve.streams.decoding.numeric_labels import LARGEST, MAX_OUTPUTS
from labelsieve.streams.messages import Origin, Prediction, Request

Schema = dict[str, Any]
SECURITY = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
_REFUSALS = {
    "401": "The token is missing or wrong",
    "403": "The call comes from another site, or for a foreign host name",
    "409": "A label does not fit the stream's classes, or its count of numbers",
    "413": "The body is too large",
    "422": "The body, one of its messages or a parameter is malformed. Nothing was taken",
    "503": "The daemon is starting, or the log does not answer. Try again",
}


def _object(required: list[str], **properties: Schema) -> Schema:
    return {"type": "object", "required": required, "properties": properties}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _schema_of(message: type) -> Schema:
    schema: Schema = msgspec.json.schema_components([message])[1][message.__name__]
    return schema | {"description": "As on its topic"}


_TEXT, _COUNT = {"type": "string"}, {"type": "integer"}
_NULL, _NAME = {"type": "null"}, {"type": "string", "maxLength": MAX_ID_LENGTH}
_NUMERIC_IDS = _COUNT, {"type": "number", "exclusiveMinimum": -(2**53), "exclusiveMaximum": 2**53}
_AS_TEXT = {"type": "string", "pattern": r"^[+-]?[0-9]{1,15}(\.[0-9]*)?$"}
_PROBLEM = _object(["reason", "detail"], reason=_TEXT, detail=_TEXT, index=_COUNT | {"description": "Of the message"})
APPENDED = _object(["appended"], appended=_COUNT)
PREDICTIONS, REQUESTS = _array(_schema_of(Prediction)), _array(_schema_of(Request))
TASK = _object(
    ["task", "classes", "takes_new_classes", "open_requests", "advice"],
    task={"enum": ["classification", "regression"]},
    classes=_array(_object(["name", "description"], name=_TEXT, description={"type": ["string", "null"]})),
    takes_new_classes={"type": "boolean"},
    open_requests=_COUNT,
    advice=_TEXT,
)


def events(settings: Settings) -> Schema:
    field = settings.events.id_field
    return _object([], **{field: {"anyOf": [_NAME, *_NUMERIC_IDS, _NULL]}})


def answers(settings: Settings) -> Schema:
    number = {"type": "number", "minimum": -LARGEST, "maximum": LARGEST}
    numbers = [number, _array(number) | {"minItems": 1, "maxItems": MAX_OUTPUTS}, _AS_TEXT, _NULL]
    classes = {
        "type": ["string", "number", "boolean", "null"],
        "maxLength": MAX_CLASS_LENGTH,
        "pattern": r"[^\s\x1c-\x1f\x85]",
    }
    return _object(
        ["id", "label"],
        id={"anyOf": [_NAME | {"minLength": 1}, *_NUMERIC_IDS]},
        label=classes if settings.task == "classification" else {"anyOf": numbers},
        labeller={"type": ["string", "integer", "null"], "maxLength": MAX_LABELLER_LENGTH},
        source={"enum": [*get_args(Origin), None]},
        event=events(settings) | {"type": ["object", "null"]},
    ) | {"description": "An answer, with any further keys that the labels topic takes"}


def operation(summary: str, reply: Schema, body: Schema | None = None) -> dict[str, Any]:
    """The arguments of a route."""
    responses = {"200": ("Done", reply)} | {status: (text, _PROBLEM) for status, text in _REFUSALS.items()}
    described = {status: {"description": text, **_content(schema)} for status, (text, schema) in responses.items()}
    extra: Schema = {"security": [{"token": []}]}
    if body is not None:
        extra["requestBody"] = {"required": True, **_content(_array(body) | {"maxItems": MOST_MESSAGES})}
    return {"summary": summary, "responses": described, "openapi_extra": extra}


def _content(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
