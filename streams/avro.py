"""Reads values in Confluent's framing: a zero byte, a four-byte schema id, then the payload."""

import functools
import io
from typing import Any
from urllib.parse import quote

import msgspec

from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.options import EventOptions

MAGIC_BYTE = b"\x00"
_HEADER_BYTES = 5
_SCHEMA_NOT_FOUND = 40403
_TIMEOUT_SECONDS = 2.0
_RETRIES = 2


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class _Registered(msgspec.Struct, rename="camel"):
    schema: str = ""
    schema_type: str = "AVRO"
    references: list[_Reference] = []
    error_code: int = msgspec.field(default=0, name="error_code")


class SchemaRegistry:
    """Fetches each schema once. A registry that fails raises UserError, so good events wait in their topic."""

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
        self._schema = functools.lru_cache(maxsize=1024)(self._load_schema)

    def to_json(self, value: bytes) -> bytes:
        if len(value) < _HEADER_BYTES:
            raise BadMessageError("invalid_avro", "the message ends inside its schema id")
        schema_id = int.from_bytes(value[1:_HEADER_BYTES])
        schema_type, schema = self._schema(schema_id)
        if schema_type == "JSON":
            return value[_HEADER_BYTES:]
        if schema_type != "AVRO":
            raise BadMessageError("unknown_schema", f"schema {schema_id} is {schema_type}; only Avro and JSON are read")
        payload = io.BytesIO(value[_HEADER_BYTES:])
        try:
            text = msgspec.json.encode(self._fastavro.schemaless_reader(payload, schema, None))
        except Exception as error:  # fastavro has no error type of its own for damaged input
            raise BadMessageError("invalid_avro", f"the value does not fit schema {schema_id}: {error!r}") from None
        if payload.read(1):
            raise BadMessageError("invalid_avro", f"the value is longer than schema {schema_id} describes")
        return text

    def _load_schema(self, schema_id: int) -> tuple[str, Any]:
        registered = self._get(f"/schemas/ids/{schema_id}")
        if registered.schema_type != "AVRO":
            return registered.schema_type, None
        try:
            return "AVRO", self._parse(registered, {}, set())
        except (ValueError, self._fastavro.schema.SchemaParseException) as error:
            raise BadMessageError("unknown_schema", f"schema {schema_id} is not valid Avro: {error}") from None

    def _parse(self, registered: _Registered, named: dict[str, Any], seen: set[_Reference]) -> Any:
        for reference in registered.references:
            if reference not in seen:
                seen.add(reference)
                path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
                self._parse(self._get(path), named, seen)
        return self._fastavro.parse_schema(msgspec.json.decode(registered.schema), named)

    def _get(self, path: str) -> _Registered:
        try:
            response = self._http.request("GET", self._url + path)
        except self._http_error as error:
            raise UserError(f"the schema registry at {self._url} is not available: {error}") from None
        if response.status in (401, 403):
            raise UserError(f"the schema registry at {self._url} refuses access; check events.schema_registry_auth")
        try:
            registered = msgspec.json.decode(response.data, type=_Registered)
        except ValueError:
            registered = _Registered()
        # Only the registry's own code shows that the message is at fault: a wrong address gives a 404 too.
        if registered.error_code == _SCHEMA_NOT_FOUND:
            raise BadMessageError("unknown_schema", f"the schema registry has no {path}")
        if response.status != 200 or not registered.schema:
            raise UserError(f"{self._url}{path} gave HTTP {response.status} and no schema; is it a schema registry?")
        return registered
