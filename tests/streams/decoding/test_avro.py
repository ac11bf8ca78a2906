import base64
import io
import json
import threading
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import fastavro
import kafka
import pytest

from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding import avro
from labelsieve.streams.decoding.decoder import Answer, Decoder
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Message
from labelsieve.streams.options import EventOptions
from labelsieve.streams.transport import TransportError
from tests.logs import bodies, contents


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


USER = record("User", country="string")
PAYMENT = record(
    "Payment",
    id="long",
    amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-millis"},
    score=["null", "double"],
    user="User",
)
LABEL = record("Label", id="string", label=["null", "string"])
MEASURE = record("Measure", id="string", label=["null", "double"])
GUID = uuid.UUID(int=7)
PATHS = {
    "/schemas/ids/1": {
        "schema": json.dumps(PAYMENT),
        "references": [{"name": "User", "subject": "shop/user", "version": 3}],
    },
    "/subjects/shop%2Fuser/versions/3": {"subject": "shop/user", "version": 3, "id": 9, "schema": json.dumps(USER)},
    "/schemas/ids/2": {"schema": json.dumps(LABEL)},
    "/schemas/ids/3": {"schemaType": "JSON", "schema": "{}"},
    "/schemas/ids/4": {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3";'},
    "/schemas/ids/5": {"schema": json.dumps(record("Nothing", items={"type": "array", "items": "null"}))},
    "/schemas/ids/6": {"schema": json.dumps(record("Chain", next=["null", "Chain"]))},
    "/schemas/ids/7": {
        "schema": '["User", "string"]',
        "references": [{"name": "User", "subject": "shop/user", "version": 3}],
    },
    "/schemas/ids/8": {"schema": json.dumps(USER | {"fields": [{"name": "a", "type": "string", "default": None}]})},
    "/schemas/ids/9": {"schema": json.dumps(MEASURE)},
    "/schemas/ids/10?subject=%3A.shop%3A": {
        "schema": '["User"]',
        "references": [{"name": "User", "subject": "user", "version": 1}],
    },
    "/subjects/%3A.shop%3Auser/versions/1": {"schema": json.dumps(USER)},
    f"/schemas/guids/{GUID}": {"schema": json.dumps(USER)},
}


class Registry(BaseHTTPRequestHandler):
    """The two GET calls of the schema registry's REST API."""

    def do_GET(self):
        self.server.calls += 1
        path = self.path if self.path in PATHS else self.path.partition("?")[0]
        if self.server.failures:
            status, body = self.server.failures.pop(), {"error_code": 50001, "message": "Error in the backend"}
        elif self.headers["Authorization"] != "Basic " + base64.b64encode(b"user:secret").decode():
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        elif path in PATHS:
            status, body = 200, PATHS[path]
        else:
            status, body = 404, {"error_code": 40403 if path.startswith("/schemas/") else 404, "message": "Not found"}
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.calls, server.failures = 0, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def decoder_for(registry, auth="user:secret", path="", **options):
    url = f"http://127.0.0.1:{registry.server_port}{path}"
    return Decoder(EventOptions(schema_registry_url=url, schema_registry_auth=auth, **options))


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def written(schema, datum):
    named, payload = {}, io.BytesIO()
    fastavro.parse_schema(USER, named)
    fastavro.schemaless_writer(payload, fastavro.parse_schema(schema, named), datum)
    return payload.getvalue()


ANSWER = framed(2, written(LABEL, {"id": "7", "label": "fraud"}))


def test_an_avro_event_becomes_json_and_its_schemas_are_fetched_once(registry):
    at = datetime(2024, 5, 1, 12, tzinfo=UTC)
    datum = {"id": 7, "amount": Decimal("12.50"), "at": at, "score": float("nan"), "user": {"country": "DE"}}
    decoder = decoder_for(registry)
    for _ in range(3):
        identifier, event, text = decoder.event(framed(1, written(PAYMENT, datum)))
    expected = {"id": 7, "amount": "12.50", "at": "2024-05-01T12:00:00Z", "score": None, "user": {"country": "DE"}}
    assert (identifier, event, json.loads(text)) == ("7", expected, expected)
    assert registry.calls == 2


def test_answers_and_json_are_read_beside_avro_events(registry):
    decoder = decoder_for(registry)
    assert decoder.answer(ANSWER) == Answer("7", "fraud", None)
    assert decoder.event(framed(3, b'{"a": 1}'))[1] == decoder.event(b'{"a": 1}')[1] == {"a": 1}


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"\0\0", "invalid_avro"),
        (ANSWER[:-2], "invalid_avro"),
        (ANSWER + b"more", "invalid_avro"),
        pytest.param(framed(5, b"\xfe" + b"\xff" * 7 + b"\x01"), "invalid_avro", id="endless array"),
        pytest.param(framed(6, b"\x02" * 100_000), "invalid_avro", id="bottomless"),
        (framed(4, b""), "unknown_schema"),
        (framed(99, b""), "unknown_schema"),
        (framed(3, b"\0"), "invalid_json"),
    ],
)
def test_a_bad_value_is_rejected(registry, value, reason):
    with pytest.raises(BadMessageError) as caught:
        decoder_for(registry).event(value)
    assert caught.value.reason == reason


@pytest.mark.parametrize(
    ("value", "event", "options"),
    [
        pytest.param(framed(7, b"\0\4DE"), {"country": "DE"}, {}, id="a union of references"),
        pytest.param(framed(8, b"\2x"), {"a": "x"}, {}, id="a default of another type"),
        pytest.param(framed(10, b"\0\4DE"), {"country": "DE"}, {"schema_registry_context": "shop"}, id="a context"),
        pytest.param(b"\1" + GUID.bytes + b"\4DE", {"country": "DE"}, {}, id="a GUID"),
    ],
)
def test_what_the_registry_accepts_is_read(registry, value, event, options):
    assert decoder_for(registry, **options).event(value)[1] == event


def test_a_schema_id_in_a_header_is_read_from_kafka(registry, bootstrap_servers, client, name):
    events = {"schema_registry_url": f"http://127.0.0.1:{registry.server_port}", "schema_registry_auth": "user:secret"}
    settings = Settings(name=name, events=events, kafka={"bootstrap_servers": bootstrap_servers, "client": client})
    with open_transport(settings) as log, kafka.KafkaProducer(bootstrap_servers=bootstrap_servers) as producer:
        producer.send(settings.topic("labels"), b"\4DE", headers=[("__value_schema_id", b"\1" + GUID.bytes)])
        producer.send(settings.topic("labels"), b'{"a": 1}', headers=[("other", b"x")]).get()
        read = [Decoder(settings.events).event(each.value)[1] for each in contents(log, settings.topic("labels"))]
    assert read == [{"country": "DE"}, {"a": 1}]


def test_a_label_that_is_not_a_number_retracts_nothing(registry):
    decoder = decoder_for(registry)
    assert decoder.answer(framed(9, written(MEASURE, {"id": "7", "label": None}))).label is None
    with pytest.raises(BadMessageError, match="finite"):
        decoder.answer(framed(9, written(MEASURE, {"id": "7", "label": float("nan")})))


def test_a_missing_schema_is_asked_for_again_only_after_a_while(registry, monkeypatch):
    decoder = decoder_for(registry)
    for now, calls in (0, 1), (1, 1), (2, 1), (60, 2):
        monkeypatch.setattr(avro, "time", SimpleNamespace(monotonic=lambda now=now: now))
        with pytest.raises(BadMessageError):
            decoder.event(framed(99, b""))
        assert registry.calls == calls


def test_the_daemon_waits_while_the_registry_turns_it_away(registry, tmp_path):
    events = {"schema_registry_url": f"http://127.0.0.1:{registry.server_port}", "schema_registry_auth": "user:secret"}
    settings, registry.failures = Settings(data_dir=tmp_path, events=events), [429] * 4
    with open_transport(settings) as log:
        log.append([Message(settings.topic("events"), None, value) for value in (b"{oops", ANSWER)])
        daemon = Daemon(settings)
        daemon.run(exit_when_idle=0)
        assert [each["id"] for each in bodies(log, settings.topic("predictions"))] == ["7"]
    assert daemon.status().scorer.rejected == {"invalid_json": 1}


def test_a_brief_failure_is_ridden_out_and_a_long_one_rejects_nothing(registry):
    decoder = decoder_for(registry)
    registry.failures = [500] * 4
    with pytest.raises(TransportError, match="not available"):
        decoder.answer(ANSWER)
    assert decoder.answer(ANSWER).label == "fraud"


@pytest.mark.parametrize(("options", "cause"), [({"auth": "user:wrong"}, "refuses"), ({"path": "/other"}, "HTTP 404")])
def test_a_wrong_setting_rejects_nothing(registry, options, cause):
    with pytest.raises(UserError, match=cause) as caught:
        decoder_for(registry, **options).answer(ANSWER)
    assert "user:" not in str(caught.value)


def test_avro_without_a_registry_names_the_setting():
    with pytest.raises(BadMessageError, match="schema_registry_url"):
        Decoder(EventOptions()).event(ANSWER)
