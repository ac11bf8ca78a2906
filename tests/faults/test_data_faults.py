"""Bad records, damaged state and lost positions, with daemon processes on a real broker."""

import json
import subprocess
import time

import kafka
import pytest

from labelsieve.service.storage.chunked import Sealed, seal
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.service.topics import scorer_group, topic_layout
from labelsieve.streams.messages import Message
from tests.logs import contents
from tools.replica import LABELSIEVE, environment, total

pytestmark = pytest.mark.long


def stopped_after_some_work(rig):
    rig.warm_up(1)
    rig.stop_load()
    rig.wait_for_progress()
    rig.scale_to(0)


def state_keys(rig, prefix):
    latest = {record.key: record.value for record in contents(rig.log, rig.topic("state"))}
    return [key for key, value in latest.items() if value is not None and key.startswith(prefix)]


def recreate(rig, short):
    rig.admin.delete_topics([rig.topic(short)])
    rig.until(lambda: rig.topic(short) not in rig.admin.list_topics())
    rig.log.create_topics(topic_layout(rig.settings))


def command(rig, *arguments):
    return subprocess.run([*LABELSIEVE, *arguments], env=environment(rig.environment), capture_output=True, text=True)


def test_every_codec_huge_records_and_null_headers(rig):
    rig.warm_up(1)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        rig.producer, plain = kafka.KafkaProducer(bootstrap_servers=rig.address, compression_type=codec), rig.producer
        time.sleep(1)
        rig.producer, compressing = plain, rig.producer
        time.sleep(0.5)
        compressing.close()
    rig.producer.send(rig.topic("events"), b"\x01" * 1_048_000)
    rig.producer.send(rig.topic("labels"), b"\x01" * 1_048_000)
    rig.producer.send(rig.topic("events"), json.dumps({"id": "large", "text": "word " * 10_000}).encode())
    # kafka-python cannot write a header without a value.
    kcat = ["kcat", "-P", "-b", rig.address, "-t", rig.topic("events"), "-H", "null-header"]
    subprocess.run(kcat, input=b'{"id": "null-header", "x": 1.0}\n', check=True)
    assert rig.audit() == []
    assert {"large", "null-header"} <= {json.loads(record.value)["id"] for record in rig.topics["predictions"]}


def test_labels_that_stay_away_past_expiry_then_come_in_a_flood(rig):
    rig.answering, rig.environment["requests__expire_seconds"] = False, 2
    rig.scale_to(1)
    rig.start_load()
    rig.until(lambda: total(rig.learner().metrics(), "expired_requests_total") > 50)
    rig.answering = True
    for number in range(20_000):
        label = {"id": f"flood{number}", "label": "low", "event": {"x": -1 - number / 1e4}}
        rig.producer.send(rig.topic("labels"), json.dumps(label).encode())
    rig.until(lambda: rig.learner().metrics()["labelsieve_labels_total/late"] > 30)
    assert rig.audit() == []


def test_a_backlog_then_a_tenfold_burst_on_one_partition(rig):
    rig.send_events(50_000)
    rig.warm_up(2)
    for _ in range(50):
        rig.send_events(rig.events_per_second, partition=0)
        time.sleep(0.1)
    assert rig.audit() == []
    spent = len(rig.topics["requests"]) / len(rig.topics["predictions"]) / 0.02
    print(f"{spent:.1%} of the budget was spent")
    assert spent >= 0.95


def test_a_restore_that_outlasts_the_poll_interval_keeps_its_election(rig):
    rig.warm_up(1)
    for number in range(100_000):
        label = {"id": f"stored{number}", "label": "low", "event": {"x": -1 - number / 1e5}}
        rig.producer.send(rig.topic("labels"), json.dumps(label).encode())
    rig.wait_for_labels(100_000)
    rig.scale_to(0)
    rig.environment["kafka__max_poll_interval_seconds"] = 3
    replicas = [rig.start("--role", "learner") for _ in range(2)]
    rig.learner()
    rig.start("--role", "scorer")
    rig.wait_for_progress()
    assert "".join(replica.log.read_text() for replica in replicas).count("this replica is the learner") == 1
    rig.scale_to(1)
    rig.start()
    assert rig.audit() == []


@pytest.mark.parametrize(
    ("prefix", "how_many"), [(b"head/", 1), (b"model/", 1), (b"model/", None), (b"entry/entry/", 5)]
)
@pytest.mark.parametrize("value", [b"garbage", None], ids=["corrupt", "missing"])
def test_a_damaged_snapshot_loses_no_label(rig, prefix, how_many, value):
    stopped_after_some_work(rig)
    labelled = {b"entry/entry/" + record.key for record in contents(rig.log, rig.topic("examples"))}
    keys = [key for key in state_keys(rig, prefix) if key in labelled or not key.startswith(b"entry/")][:how_many]
    assert keys
    rig.log.append([Message(rig.topic("state"), key, value) for key in keys])
    rig.scale_to(1)
    rig.send_events(1000)
    assert rig.audit() == []
    examples = {record.key: json.loads(record.value) for record in contents(rig.log, rig.topic("examples"))}
    with_labels = {b"entry/entry/" + key for key, example in examples.items() if example["label"] is not None}
    assert with_labels <= set(state_keys(rig, b"entry/entry/"))


def test_a_deleted_state_topic_is_rebuilt_from_the_examples_without_a_new_advance(rig):
    stopped_after_some_work(rig)
    examples = {record.key: json.loads(record.value) for record in contents(rig.log, rig.topic("examples"))}
    recreate(rig, "state")
    rig.scale_to(1)
    assert rig.learner().metrics()["labelsieve_budget_balance"] == 0
    assert len(state_keys(rig, b"entry/entry/")) == sum(body["label"] is not None for body in examples.values())


def test_a_newer_snapshot_is_refused(rig):
    rig.log.append([seal(rig.topic("state"), b"head/0/0", Sealed(b"", 1, version=FORMAT_VERSION + 1))])
    assert "from a newer labelsieve" in rig.last_words(rig.start())


def test_restores_while_the_state_is_being_compacted(rig):
    eager = {"segment.ms": "500", "min.compaction.lag.ms": "0", "min.cleanable.dirty.ratio": "0.01"}
    rig.admin.alter_configs([kafka.admin.ConfigResource("topic", rig.topic(s), eager) for s in ("state", "model")])
    rig.warm_up(2)
    for _ in range(4):
        rig.kill(rig.learner())
        rig.scale_to(2)
        rig.wait_for_progress()
    assert rig.audit() == []
    state = contents(rig.log, rig.topic("state"))
    oldest_head = next(record for record in state if record.key == b"head/0/0")
    assert oldest_head.offset > state[-1].offset / 2, "the topic was not compacted"


@pytest.mark.parametrize("short", ["events", "labels"])
def test_retention_that_overtakes_a_position_stops_the_daemon_until_that_is_accepted(rig, short):
    stopped_after_some_work(rig)
    rig.log.append([Message(rig.topic(short), None, b"{}")] * 10)
    rig.log.trim(rig.log.ends([rig.topic(short)]))
    assert "were deleted before they were read" in rig.last_words(rig.start())
    accepting = rig.start(kafka__reset_lost_positions=True)
    rig.wait_for_progress()
    rig.stop(accepting)
    assert "were deleted before they were read" in accepting.log.read_text()
    rig.scale_to(1)
    rig.send_events(100)
    rig.producer.flush()
    rig.wait_for_progress()


def test_a_recreated_labels_topic_is_noticed_even_once_it_has_grown_past_the_position(rig):
    stopped_after_some_work(rig)
    recreate(rig, "labels")
    rig.log.append([Message(rig.topic("labels"), None, b"{}")] * 5000)
    assert "was deleted and created again" in rig.last_words(rig.start())


def test_expired_offsets_do_not_score_everything_again(rig):
    stopped_after_some_work(rig)
    predictions = len(rig.read("predictions"))
    rig.admin.delete_groups([scorer_group(rig.settings)])
    assert "has no offsets" in rig.last_words(rig.start())
    assert len(rig.read("predictions")) == predictions


def test_rebuild_waits_for_no_learner_and_forget_needs_none(rig):
    rig.warm_up(1)
    assert "A learner is running" in command(rig, "rebuild").stderr
    rig.stop_load()
    rig.wait_for_progress()
    first, second = list(dict.fromkeys(record.key for record in contents(rig.log, rig.topic("examples"))))[:2]
    assert command(rig, "forget", first.decode()).returncode == 0
    assert b"entry/entry/" + first not in state_keys(rig, b"entry/")
    rig.scale_to(0)
    assert command(rig, "forget", second.decode()).returncode == 0
    assert b"entry/entry/" + second not in state_keys(rig, b"entry/")
    assert command(rig, "rebuild").stdout.startswith("Published model")
    assert not {b"entry/entry/" + first, b"entry/entry/" + second} & set(state_keys(rig, b"entry/"))
