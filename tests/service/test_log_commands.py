"""`feed`, `tail` and `run` as a user runs them."""

import json
import socket
import subprocess
from contextlib import closing

import pytest

from labelsieve.service import feeding
from labelsieve.streams.embedded import EmbeddedLog
from labelsieve.streams.errors import UserError
from labelsieve.streams.transport import Topic
from tests.logs import contents
from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports
from tools.replica import LABELSIEVE, Replica, environment, total


@pytest.fixture
def embedded(tmp_path):
    return {"data_dir": tmp_path / "data", "budget": "10%", "model__strategy": "frozen"}


@pytest.fixture(params=["embedded", "kafka"])
def settings(request, embedded, name):
    if request.param == "embedded":
        return embedded
    return embedded | {"name": name, "kafka__bootstrap_servers": request.getfixturevalue("bootstrap_servers")}


def labelsieve(settings, *arguments, stdin=b""):
    done = subprocess.run([*LABELSIEVE, *arguments], env=environment(settings), input=stdin, capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def tail(settings, topic):
    return [json.loads(line) for line in labelsieve(settings, "tail", topic)[1].splitlines()]


def test_events_in_requests_out_labels_in_and_a_clean_stop(settings, tmp_path):
    events = tmp_path / "events.csv"
    events.write_text("id,x\n" + "".join(f"e{number},{number % 7 - 3}\n" for number in range(200)))
    with Replica(settings, tmp_path / "log") as daemon:
        eventually(daemon.ready)
        assert "Appended 200 records" in labelsieve(settings, "feed", events)[2]
        requests = eventually(lambda: tail(settings, "requests"))
        labels = [json.dumps({"id": request["id"], "label": request["event"]["x"] > 0}) for request in requests]
        code, _, warning = labelsieve(
            settings, "feed", "-", "--topic", "labels", stdin="\n".join(["", "{oops", *labels]).encode()
        )
        assert (code, "Line 2 is not a JSON object" in warning) == (0, True)
        eventually(lambda: total(daemon.metrics(), "labels_total") == len(labels) + 1)
        eventually(lambda: total(daemon.metrics(), "events_total") == 200)
        assert daemon.stop() == 0
    assert [body["payload"] for body in tail(settings, "rejected")] == ["{oops"]
    assert {body["id"] for body in tail(settings, "examples")} == {request["id"] for request in requests}


def test_following_shows_each_line_as_soon_as_it_is_fed(embedded):
    options = {"env": environment(embedded), "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen([*LABELSIEVE, "feed", "-"], **options) as feeder,
        subprocess.Popen([*LABELSIEVE, "tail", "labelsieve.events", "--follow"], **options) as follower,
    ):
        try:
            for line, shown in (b'{"a":\r1}', {"a": 1}), (b"\xffplain", {"not_json": "\ufffdplain"}):
                feeder.stdin.write(line + b"\n")
                assert json.loads(follower.stdout.readline()) == shown
        finally:
            follower.kill()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["tail", "state"], "Choose from events, requests"), (["feed", "absent.jsonl"], "absent.jsonl")],
)
def test_a_wrong_argument_is_one_line(embedded, arguments, message):
    code, _, error = labelsieve(embedded, *arguments)
    assert (code, error.count("\n"), message in error) == (1, 1, True)


def test_an_unreachable_broker_is_one_line():
    address = f"{HOST}:{free_ports(1)[0]}"
    settings = {"kafka__bootstrap_servers": address, "kafka__connect_timeout_seconds": 0.3, "log__level": "warning"}
    code, _, error = labelsieve(settings, "run")
    assert (code, error.count("\n"), f"Cannot reach Kafka at {address}" in error) == (1, 1, True)


def test_a_port_in_use_is_one_line(embedded):
    with socket.create_server((HOST, 0)) as taken:
        code, _, error = labelsieve(embedded | {"http__port": taken.getsockname()[1]}, "run")
    assert (code, error.count("\n"), "LABELSIEVE_HTTP__PORT" in error) == (1, 1, True)


def test_an_oversize_record_stops_the_feed_and_says_how_far_it_came(tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_bytes(b'{"id": 1}\n{"id": "b"}\n' + b"x" * 3 * feeding.MAX_RECORD_BYTES + b"\n{}")
    with closing(EmbeddedLog(tmp_path)) as log:
        log.create_topics([Topic("t")])
        with pytest.raises(UserError, match=r"Record 3 is larger .* The first 2 records were appended"):
            feeding.feed(log, "t", feeding.read_values(file, warn=print), keyed=True)
        assert [record.key for record in contents(log, "t")] == [b"1", b"b"]
