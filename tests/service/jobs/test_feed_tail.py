"""`feed`, `tail` and `run` as a user runs them."""

import json
import socket
import subprocess
from contextlib import closing

import pytest

from labelsieve.service.jobs import feed as feeding
from labelsieve.service.settings import Settings
from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.errors import UserError
from labelsieve.streams.transport import Topic
from tests.logs import contents
from tests.programs import labelsieve
from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports
from tools.replica import LABELSIEVE, Replica, environment, total


@pytest.fixture
def embedded(tmp_path):
    return {"data_dir": tmp_path / "data", "budget": "10%"}


@pytest.fixture(params=["embedded", "kafka"])
def settings(request, embedded, name):
    if request.param == "embedded":
        return embedded
    return embedded | {"name": name, "kafka__bootstrap_servers": request.getfixturevalue("bootstrap_servers")}


def assert_one_line(done, cause):
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (1, 1, True), done.stderr


def tail(settings, topic):
    return [json.loads(line) for line in labelsieve(settings, "tail", topic).stdout.splitlines()]


def test_events_in_requests_out_labels_in_and_a_clean_stop(settings, tmp_path):
    events = tmp_path / "events.csv"
    events.write_text("id,x\n" + "".join(f"e{number},{number % 7 - 3}\n" for number in range(200)))
    with Replica(settings, tmp_path / "log") as daemon:
        eventually(daemon.ready)
        assert "Appended 200 records" in labelsieve(settings, "feed", events).stderr
        requests = eventually(lambda: tail(settings, "requests"))
        labels = [json.dumps({"id": request["id"], "label": request["event"]["x"] > 0}) for request in requests]
        fed = labelsieve(settings, "feed", "-", "--topic", "labels", input="\n".join(["", "{oops", *labels]))
        assert (fed.returncode, "Line 2 is not a JSON object" in fed.stderr) == (0, True)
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
    assert_one_line(labelsieve(embedded, *arguments), message)


def test_an_unreachable_broker_is_one_line():
    address = f"{HOST}:{free_ports(1)[0]}"
    settings = {"kafka__bootstrap_servers": address, "kafka__connect_timeout_seconds": 0.3, "log__level": "warning"}
    assert_one_line(labelsieve(settings, "run"), f"Cannot reach Kafka at {address}")


def test_a_port_in_use_is_one_line(embedded):
    with socket.create_server((HOST, 0)) as taken:
        assert_one_line(labelsieve(embedded | {"http__port": taken.getsockname()[1]}, "run"), "LABELSIEVE_HTTP__PORT")


def test_an_oversize_record_stops_the_feed_and_says_how_far_it_came(tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_bytes(
        b'{"id": 1.0, "label": 0}\n{"id": "b", "forget": true}\n' + b"x" * 3 * feeding.MAX_RECORD_BYTES + b"\n{}"
    )
    with closing(EmbeddedLog(tmp_path)) as log:
        log.create_topics([Topic("labelsieve.labels")])
        with pytest.raises(UserError, match=r"Record 3 is larger .* 2 records were appended"):
            feeding.Feed(Settings(), "labels", warn=print).append(log, file, "utf-8")
        assert [record.key for record in contents(log, "labelsieve.labels")] == [b"1", b"b"]
