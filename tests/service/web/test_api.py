import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from labelsieve.service.settings import Settings
from labelsieve.service.web.access import open_token
from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.transport import TransportError
from tests.programs import labelsieve
from tests.service.world import two_blobs
from tests.waiting import eventually
from tools.broker.broker import HOST
from tools.replica import Replica

CALLS = [("/v1/predict", []), ("/v1/events", []), ("/v1/labels", []), ("/v1/requests", None), ("/v1/task", None)]


def teach(site):
    site.send("events", two_blobs(300))
    site.send("labels", [{"id": each["id"], "label": each["event"]["label"]} for each in site.ok("/v1/requests")])
    eventually(lambda: (status := site.daemon.status()).scorer.model_version == status.learner.model_version > 1)


@pytest.mark.parametrize("transport", ["embedded", "kafka"])
def test_a_program_needs_nothing_but_http_and_any_replica_will_do(make_site, request, name, transport):
    servers = request.getfixturevalue("bootstrap_servers") if transport == "kafka" else None
    shared = {"name": name, "kafka": {"bootstrap_servers": servers}, "decisions": {"probabilities": 2}}
    scorer, learner = make_site(role="scorer", **shared), make_site(role="learner", **shared)
    assert scorer.ok("/v1/events", two_blobs(300)) == {"appended": 300}
    assert len(learner.topic("events")) == 300
    eventually(lambda: scorer.daemon.caught_up() and learner.daemon.caught_up())
    asked = scorer.ok("/v1/requests?limit=1000")
    assert asked == learner.topic("requests")
    shown = [site.ok(f"/v1/requests?limit=5&labeller={who}") for site, who in ((scorer, "ana"), (learner, "ben"))]
    assert shown == [asked[:5], asked[5:10]]
    learner.send("labels", [{"id": each["id"], "label": each["event"]["label"]} for each in asked])
    assert scorer.ok("/v1/requests") == []
    probes = two_blobs(40, 9, prefix="probe")
    eventually(
        lambda: (
            (said := scorer.ok("/v1/predict", probes))[0]["prediction"] and said == learner.ok("/v1/predict", probes)
        )
    )
    assert (
        sum(
            said["prediction"] == each["label"]
            for said, each in zip(scorer.ok("/v1/predict", probes), probes, strict=True)
        )
        > 32
    )


def test_a_prediction_is_the_streams_own_and_leaves_no_trace(site):
    teach(site)
    probes, before = two_blobs(60, 9, prefix="probe"), site.daemon.status().scorer
    with ThreadPoolExecutor(8) as callers:
        singly = [said for each in callers.map(lambda event: site.ok("/v1/predict", [event]), probes) for said in each]
    together = site.ok("/v1/predict", probes)
    assert (site.daemon.status().scorer, len(site.topic("events"))) == (before, 300)
    site.send("events", probes)
    for said in singly, together:
        assert said == [
            each | {"confidence": pytest.approx(each["confidence"], abs=2e-4)}
            for each in site.topic("predictions")[300:]
        ]
    assert [each["id"] for each in site.ok("/v1/predict", b'[{"a": NaN, "b": 1}, {"a": 1}]')] == ["0", "1"]


def test_a_bad_message_refuses_its_whole_call_and_is_named(make_site):
    site = make_site(labels={"classes": ["up", "down"]}, events={"max_bytes": 100})
    good = {"id": "a", "label": "up"}
    for path, body, expected in [
        ("events", [good, {"id": {}}], (422, "bad_id", 1)),
        ("predict", [good, good, {"text": "x" * 100}], (422, "too_large", 2)),
        ("events", [good, 3], (422, "not_an_object", 1)),
        ("events", good, (422, "not_an_array", None)),
        ("events", b"[{", (422, "invalid_json", None)),
        ("events", b'[{"a": "\xff"}]', (422, "invalid_utf8", 0)),
        ("labels", [good, good | {"label": "sideways"}], (409, "undeclared_class", 1)),
        ("labels", [good, good | {"label": " "}], (422, "bad_label", 1)),
        ("labels", b'[{"id": "a", "label": NaN}]', (422, "bad_label", 0)),
        ("labels", [{}] * 10_001, (422, "too_many", None)),
    ]:
        status, reply = site.call(f"/v1/{path}", body)
        assert (status, reply["reason"], reply.get("index")) == expected
    assert site.topic("events") == site.topic("labels") == []


def test_a_class_that_is_declared_in_a_reload_is_offered_and_taken(make_site):
    site = make_site(labels={"classes": ["up", "down"]})
    assert site.call("/v1/labels", [{"id": "a", "label": "side"}])[0] == 409
    site.daemon.reload(Settings(**site.settings.model_dump() | {"labels": {"classes": ["up", "down", "side"]}}))
    assert site.ok("/v1/task")["classes"][-1] == {"name": "side", "description": None}
    site.ok("/v1/labels", [{"id": "a", "label": "side"}])


def test_a_write_that_is_not_committed_is_not_acknowledged(site, monkeypatch):
    def fail(*_):
        raise TransportError("the disk is gone")

    with monkeypatch.context() as patch:
        patch.setattr(EmbeddedLog, "append", fail)
        assert site.call("/v1/events", [{"a": 1}]) == (503, {"reason": "log_unavailable", "detail": "the disk is gone"})
    assert site.ok("/v1/events", [{"a": 1}]) == {"appended": 1}


@pytest.mark.parametrize("framing", ["Content-Length: 2000000000", "Transfer-Encoding: chunked"])
def test_an_oversized_body_is_refused_before_it_has_come(make_site, framing):
    site = make_site(http={"max_body_bytes": 1000})
    head = f"POST /v1/events HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {site.token}\r\n{framing}\r\n\r\n"
    with closing(socket.create_connection((HOST, site.settings.http.port), timeout=20)) as link:
        link.sendall(head.encode() + (b"7d0\r\n" + b" " * 2000 + b"\r\n") * ("chunked" in framing))
        assert link.recv(100).startswith(b"HTTP/1.1 413")


def test_events_and_writes_need_the_token_from_this_site_under_its_own_name(make_site):
    site = make_site(http={"hosts": ["*.example.com"]})
    site.send("events", [each | {"note": "private"} for each in two_blobs(50)])
    refused = {
        401: [
            {"Authorization": each}
            for each in (None, "Bearer", "Bearer é", f"Bearer {site.token}x", f"Basic {site.token}")
        ],
        403: [
            {"Host": "example.org"},
            {"Host": "localhost.example.org"},
            {"Origin": "null"},
            {"Origin": f"http://{HOST}:1"},
            {"Sec_Fetch_Site": "cross-site"},
        ],
        200: [
            {"Host": "sieve.example.com", "Origin": "https://sieve.example.com"},
            {"Host": "LOCALHOST:1"},
            {"Host": "[::1]:9464"},
        ],
    }
    for status, cases in refused.items():
        assert {site.call(*call, **headers)[0] for call in CALLS for headers in cases} == {status}
    assert site.call("/v1/requests?limit=-1", Authorization=None)[0] == 401
    assert site.call("/label", Host="example.org")[0] == 403
    for path in ("/", "/metrics", "/healthz", "/readyz", "/label", "/openapi.json"):
        status, reply = site.call(path, Authorization=None, Host=None if path == "/label" else "example.org")
        assert (status, "private" in str(reply), site.token in str(reply)) == (200, False, False)


def test_beyond_the_loopback_address_there_is_no_token_until_one_is_set(tmp_path):
    assert open_token(Settings(data_dir=tmp_path)) == open_token(Settings(data_dir=tmp_path, http={"host": "::1"}))
    assert open_token(Settings(data_dir=tmp_path, http={"host": "0.0.0.0"})) is None
    assert open_token(Settings(data_dir=tmp_path, http={"host": "0.0.0.0", "token": "given\n"})) == "given"
    with pytest.raises(ValueError, match="printable") as raised:
        Settings(http={"token": "two words"})
    assert "words" not in str(raised.value)


def test_without_a_token_the_routes_are_off(make_site, monkeypatch):
    monkeypatch.setattr("labelsieve.service.web.access.is_loopback", lambda host: False)
    site = make_site()
    assert {site.call(*call)[1]["reason"] for call in [*CALLS, ("/label", None)]} == {"switched_off"}
    assert 'href="label"' not in site.ok("/")


def test_a_first_start_gives_a_link_and_keeps_the_token_out_of_its_output(tmp_path):
    settings = {"data_dir": tmp_path / "data", "log__level": "debug"}
    with Replica(settings, tmp_path / "log") as daemon:
        eventually(daemon.ready)
        assert daemon.stop() == 0
    token, page = (tmp_path / "data/http-token").read_text(), tmp_path / "data/label.html"
    assert page.as_uri() in daemon.log.read_text()
    assert token not in daemon.log.read_text()
    assert f"/label#token={token}" in page.read_text()
    assert {stat.S_IMODE(each.stat().st_mode) for each in (page, tmp_path / "data/http-token")} == {0o600}
    assert labelsieve(settings | {"http__port": 80}, "link").stdout == f"http://{HOST}:80/label#token={token}\n"


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_schemathesis_finds_nothing(make_site, tmp_path, task):
    site = make_site(task=task, http={"token": "for-this-test"})
    site.send("events", two_blobs(50))
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/openapi.json", "--checks", "all"]
    options = ["--header", "Authorization: Bearer for-this-test", "--max-examples", "40", "--generation-deterministic"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Tested: 5" in done.stdout) == (0, True), done.stdout
    assert site.daemon.status().healthy
