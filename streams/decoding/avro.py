"""Reads values in Confluent's framing: a 0 and a four-byte schema id, or a 1 and a GUID, then the payload."""

import functools
import io
import json
import time
import uuid
from typing import Any
from urllib.parse import quote

import msgspec

from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.options import EventOptions
from labelsieve.streams.transport import TransportError

MAGIC_BYTES = (b"\x00", b"\x01")
_HEADER_BYTES = (5, 17)
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's codes for a subject, a version and a schema."""
_TIMEOUT_SECONDS = 2.0
_RETRIES = 2
_FAILURE_SECONDS = 10
"""How long a schema that is missing or unsound is not asked for again."""


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class _Registered(msgspec.Struct, rename="camel"):
    schema: str = ""
    schema_type: str = "AVRO"
    references: list[_Reference] = []
    error_code: int = msgspec.field(default=0, name="error_code")


class SchemaRegistry:
    """Fetches each schema once. A failing registry raises TransportError, so good events wait in their topic."""

    def __init__(self, options: EventOptions) -> None:
        try:
            import fastavro
            import urllib3
        except ImportError:
            raise UserError("events.schema_registry_url needs the extra: pip install 'labelsieve[avro]'") from None
        self._fastavro = fastavro
        self._url = str(options.schema_registry_url).rstrip("/")
        auth = options.schema_registry_auth
        self._http = urllib3.PoolManager(
            headers=urllib3.make_headers(basic_auth=auth.get_secret_value() if auth else None),
            timeout=_TIMEOUT_SECONDS,
            retries=urllib3.Retry(
                _RETRIES,
                backoff_factor=0.25,
                status_forcelist=(429, 500, 502, 503, 504),
                respect_retry_after_header=False,
            ),
        )
        self._http_error = urllib3.exceptions.HTTPError
        context = options.schema_registry_context
        self._context = f":.{context.removeprefix('.')}:" if context else ""
        self._schema = functools.lru_cache(maxsize=1024)(self._load_schema)
        self._outcome = functools.lru_cache(maxsize=1024)(self._try_schema)

    def to_json(self, value: bytes) -> bytes:
        """As Python writes it, so that NaN is not yet null."""
        start = _HEADER_BYTES[value[0]]
        if len(value) < start:
            raise BadMessageError("invalid_avro", "the message ends inside its schema id")
        schema_id = uuid.UUID(bytes=value[1:start]) if value[0] else int.from_bytes(value[1:start])
        schema = self._outcome(schema_id, time.monotonic() // _FAILURE_SECONDS)
        if isinstance(schema, str):
            raise BadMessageError("unknown_schema", schema)
        if schema is None:
            return value[start:]
        payload = io.BytesIO(value[start:])
        try:
            read: Any = self._fastavro.schemaless_reader(payload, schema, None)
            text = json.dumps(msgspec.to_builtins(read["value"])).encode()
        except Exception as error:  # fastavro has no error type of its own for damaged input
            raise BadMessageError("invalid_avro", f"the value does not fit schema {schema_id}: {error!r}") from None
        if payload.read(1):
            raise BadMessageError("invalid_avro", f"the value is longer than schema {schema_id} describes")
        return text

    def _try_schema(self, schema_id: int | uuid.UUID, _period: float) -> Any:
        """The schema, or a text that says why there is none."""
        try:
            return self._schema(schema_id)
        except BadMessageError as error:
            return error.detail

    def _load_schema(self, schema_id: int | uuid.UUID) -> Any:
        """None for JSON."""
        in_context = f"?subject={quote(self._context)}" if self._context else ""
        path = f"/schemas/ids/{schema_id}{in_context}" if isinstance(schema_id, int) else f"/schemas/guids/{schema_id}"
        registered = self._get(path)
        if (kind := registered.schema_type) == "JSON":
            return None
        if kind != "AVRO":
            raise BadMessageError("unknown_schema", f"schema {schema_id} is {kind}; only Avro and JSON are read")
        try:
            return self._parse(registered, {}, set())
        except (ValueError, self._fastavro.schema.SchemaParseException) as error:
            raise BadMessageError("unknown_schema", f"schema {schema_id} is not valid Avro: {error}") from None

    def _parse(self, registered: _Registered, named: dict[str, Any], seen: set[_Reference]) -> Any:
        for reference in registered.references:
            if reference not in seen:
                seen.add(reference)
                subject = reference.subject if reference.subject.startswith(":") else self._context + reference.subject
                path = f"/subjects/{quote(subject, safe='')}/versions/{reference.version}?deleted=true"
                self._parse(self._get(path), named, seen)
        # Reading needs no defaults, and the registry accepts some that fastavro does not.
        schema = json.loads(registered.schema, object_hook=lambda part: {k: part[k] for k in part if k != "default"})
        # Only a record carries its references along. One with a single field is written just as that field is.
        wrapper = {"type": "record", "name": f"Labelsieve{len(named)}", "fields": [{"name": "value", "type": schema}]}
        return self._fastavro.parse_schema(wrapper, named)

    def _get(self, path: str) -> _Registered:
        try:
            response = self._http.request("GET", self._url + path)
        except self._http_error as error:
            raise TransportError(f"the schema registry at {self._url} is not available: {error}") from None
        if response.status in (401, 403):
            raise UserError(f"the schema registry at {self._url} refuses access; check events.schema_registry_auth")
        try:
            registered = msgspec.json.decode(response.data, type=_Registered)
        except ValueError:
            registered = _Registered()
        # Only the registry's own code shows that the message is at fault: a wrong address gives a 404 too.
        if registered.error_code in _NOT_FOUND:
            raise BadMessageError("unknown_schema", f"the schema registry has no {path}")
        if response.status != 200 or not registered.schema:
            raise UserError(f"{self._url}{path} gave HTTP {response.status} and no schema; is it a schema registry?")
        return registered
