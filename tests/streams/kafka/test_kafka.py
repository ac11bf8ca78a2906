"""Each trap of the Kafka clients, and each way in which a position can be lost, on a real broker."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import kafka
import pytest
from msgspec.structs import astuple
from structlog.testing import capture_logs

from labelsieve.service import topics
from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka import admin as kafka_admin
from labelsieve.streams.kafka import topics as kafka_topics
from labelsieve.streams.kafka.log import KafkaLog
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import LostPositionError, Topic, TransportError, reached
from tests.brokers import CLIENTS
from tests.logs import contents, take, values
from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports


@pytest.fixture
def connect(bootstrap_servers, client, opened):
    usual = {"bootstrap_servers": bootstrap_servers, "client": client}
    return lambda **options: opened(KafkaLog(KafkaOptions(**usual | options)))


@pytest.fixture
def other_log(connect, client):
    """Through the other client."""
    return connect(client=next(other for other in CLIENTS if other != client))


@pytest.fixture
def log(connect, name):
    log = connect()
    log.create_topics([Topic(name)])
    return log


@pytest.fixture
def admin(bootstrap_servers, opened):
    return opened(kafka.KafkaAdminClient(bootstrap_servers=bootstrap_servers))


def numbered(topic, numbers):
    return [Message(topic, b"%d" % number, b"%d" % number) for number in numbers]


def test_members_that_poll_briefly_and_work_long_all_join(connect, name):
    logs = [connect() for _ in range(3)]
    logs[0].create_topics([Topic(name, partitions=3)])
    seen = [set() for _ in logs]
    done = threading.Event()

    def work(log, partitions):
        while not done.is_set():
            # A commit that meets a rebalance is refused.
            with suppress(TransportError), closing(log.join(name, name)) as share:
                while not done.wait(0.2):
                    partitions.update(record.partition for record in share.read(100, timeout=0))
                    share.commit([])

    workers = [threading.Thread(target=work, args=pair) for pair in zip(logs, seen, strict=True)]
    for worker in workers:
        worker.start()
    try:
        eventually(lambda: logs[0].append(numbered(name, range(20))) or all(seen))
    finally:
        done.set()
        for worker in workers:
            worker.join()


def test_every_codec_is_read(log, name, bootstrap_servers):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        with kafka.KafkaProducer(bootstrap_servers=bootstrap_servers, compression_type=codec) as producer:
            producer.send(name, codec.encode() * 1000).get(30)
    assert values(contents(log, name)) == [codec.encode() * 1000 for codec in codecs]


def test_aborted_records_are_not_read_and_do_not_hide_the_end(log, name, bootstrap_servers):
    log.append(numbered(name, [1]))
    with kafka.KafkaProducer(bootstrap_servers=bootstrap_servers, transactional_id=name) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(name, b"aborted").get(30)
        producer.abort_transaction()
    assert values(contents(log, name)) == [b"1"]


def test_an_oversize_message_fails_its_whole_commit(log, name, opened):
    with pytest.raises(UserError, match="too large"):
        opened(log.writer(name)).commit([*numbered(name, [1]), Message(name, None, bytes(2**20))], {(name, 0): 1})
    opened(log.writer(name))
    assert (contents(log, name), log.committed(name)) == ([], {})


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_commit_places_and_orders_messages_as_the_other_clients_sends_do(
    connect, other_log, name, opened, compression
):
    log = connect(compression=compression)
    log.create_topics([Topic(f"{name}.{how}", partitions=3) for how in ("bulk", "plain")])
    sizes = [None if number % 501 == 0 else 3000 if number % 400 == 0 else 200 for number in range(6000)]
    pairs = [(b"key-%d" % (number % 97), size and b"%*d" % (size, number)) for number, size in enumerate(sizes)]
    opened(log.writer(name)).commit([Message(f"{name}.bulk", *pair) for pair in pairs], {})
    other_log.append([Message(f"{name}.plain", *pair) for pair in pairs])
    bulk, plain = (
        sorted(astuple(record)[1:] for record in contents(log, f"{name}.{how}")) for how in ("bulk", "plain")
    )
    assert bulk == plain
    assert len(bulk) == 6000


def test_reading_creates_no_topic(log, name, admin):
    with pytest.raises(TransportError, match="does not know the topic"):
        log.reader([f"{name}.missing"])
    assert f"{name}.missing" not in admin.list_topics()


def test_a_member_that_was_dropped_cannot_commit(connect, log, name, opened):
    log.create_topics([Topic(f"{name}.out")])
    log.append(numbered(name, range(3)))
    slow = opened(connect(max_poll_interval_seconds=1).join(name, name))
    take(slow, 3)
    successor = opened(log.join(name, name))
    take(successor, 3)
    successor.commit([Message(f"{name}.out", None, b"successor")])
    with pytest.raises(TransportError):
        slow.commit([Message(f"{name}.out", None, b"zombie")])
    assert values(contents(log, f"{name}.out")) == [b"successor"]


def test_a_member_that_comes_back_skips_what_another_did_meanwhile(connect, log, name, opened):
    log.append(numbered(name, range(6)))
    absent = opened(connect(max_poll_interval_seconds=1).join(name, name))
    take(absent, 2)
    absent.commit([])
    with closing(log.join(name, name)) as stand_in:
        assert values(take(stand_in, 2)) == [b"2", b"3"]
        stand_in.commit([])
    assert values(take(absent, 2)) == [b"4", b"5"]


def test_a_position_overtaken_by_retention_stops_the_reader(connect, log, name, opened):
    log.append(numbered(name, range(10)))
    log.trim({(name, 0): 8})
    with pytest.raises(LostPositionError, match=r"Offsets 3 to 7 .* were deleted"):
        take(opened(log.reader([name], {(name, 0): 3})), 1)
    forgiving = opened(connect(reset_lost_positions=True).reader([name], {(name, 0): 3}))
    assert values(take(forgiving, 2)) == [b"8", b"9"]


def test_a_position_overtaken_by_retention_stops_a_share(log, name, opened):
    log.append(numbered(name, range(10)))
    with closing(log.join(name, name)) as share:
        take(share, 3)
        share.commit([])
    log.trim({(name, 0): 8})
    with pytest.raises(LostPositionError, match="Offsets 3 to 7"):
        take(opened(log.join(name, name)), 1)


def test_a_recreated_topic_has_a_new_id_and_stops_the_reader(log, name, admin, opened):
    before = log.topic_ids([name])
    admin.delete_topics([name])
    eventually(lambda: name not in admin.list_topics())
    log.create_topics([Topic(name)])
    assert log.topic_ids([name]) != before
    with pytest.raises(LostPositionError, match="recreated"):
        take(opened(log.reader([name], {(name, 0): 3})), 1)


@pytest.mark.parametrize("shared", [False, True])
def test_a_topic_that_is_recreated_under_a_reader_stops_it(log, name, admin, opened, shared):
    log.append(numbered(name, range(20)))
    reader = opened(log.join(name, name) if shared else log.reader([name]))
    take(reader, 20)
    admin.delete_topics([name])
    eventually(lambda: name not in admin.list_topics())
    log.create_topics([Topic(name)])
    log.append(numbered(name, range(50)))
    with pytest.raises((LostPositionError, TransportError)):
        take(reader, 50)


def test_a_topic_is_created_without_a_setting_that_the_broker_refuses(connect, name, monkeypatch):
    def with_one_refused(*arguments):
        return kafka_topics.wanted_configs(*arguments) | {"segment.bytes": "1"}

    monkeypatch.setattr(kafka_admin, "wanted_configs", with_one_refused)
    connect().create_topics([Topic(name, compacted=True, internal=True)])
    with closing(kafka_admin.Admin(connect()._options)) as admin:
        configs = admin.configs([name])[name]
    assert (configs["cleanup.policy"], configs["min.compaction.lag.ms"]) == ("compact", "60000")


def test_the_elected_keeps_its_place_until_it_leaves(log, name, opened):
    with closing(log.election(name, name)) as first:
        eventually(first.elected)
        others = [opened(log.election(name, name)) for _ in range(2)]
        eventually(lambda: all(other.elected() is False for other in others))
        assert first.elected()
    eventually(lambda: {other.elected() for other in others} == {False, True})


def test_a_candidate_with_the_other_client_neither_displaces_the_elected_nor_fails_to_succeed(
    log, other_log, name, opened
):
    with closing(log.election(name, name)) as first:
        eventually(first.elected)
        other = opened(other_log.election(name, name))
        eventually(lambda: other.elected() is False)
        assert first.elected()
    eventually(other.elected)


def test_the_other_client_goes_on_from_this_ones_state(log, other_log, name, opened):
    log.append(numbered(name, range(4)))
    with closing(log.join(name, name)) as share:
        take(share, 2)
        share.commit([])
    assert values(take(opened(other_log.join(name, name)), 2)) == [b"2", b"3"]


def test_a_transaction_that_holds_up_a_restore_is_named(log, name, bootstrap_servers, monkeypatch):
    monkeypatch.setattr(topics, "_PATIENCE_SECONDS", 0.2)
    with kafka.KafkaProducer(bootstrap_servers=bootstrap_servers, transactional_id=name) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(name, b"late", b"key").get(30)
        with capture_logs() as logged, ThreadPoolExecutor() as threads:
            restored = threads.submit(topics.latest_values, log, name, threading.Event())
            try:
                eventually(lambda: "find-hanging" in str(logged))
            finally:
                producer.commit_transaction()
    assert values(restored.result()) == [b"late"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(UserError, match=r"pip install 'labelsieve\[confluent\]'"):
        KafkaLog(KafkaOptions(bootstrap_servers=f"{HOST}:{free_ports(1)[0]}", client="confluent-kafka"))


def test_unsafe_topics_are_named(log, name, admin):
    configs = {"retention.ms": "3600000", "cleanup.policy": "delete"}
    admin.create_topics({f"{name}.short": {"configs": configs}}, wait_for_metadata=True)
    as_input = log.hazards([Topic(f"{name}.short", retention_days=7)])
    assert "keeps records for 1 hours" in as_input[0]
    assert "retention will delete" in log.hazards([Topic(f"{name}.short", compacted=True)])[0]


def test_our_own_topics_are_safe_but_for_replication(log, name):
    ours = [Topic(f"{name}.a", retention_days=7, internal=True), Topic(f"{name}.b", compacted=True, internal=True)]
    log.create_topics(ours)
    assert [hazard for hazard in log.hazards(ours) if "One broker's failure" not in hazard] == []


def test_a_topic_that_cannot_be_created_is_named(connect, name):
    with pytest.raises(UserError, match=f"{name} is missing, and Kafka refuses"):
        connect(replication_factor=99).create_topics([Topic(name)])


def test_a_commit_to_a_frozen_broker_gives_up_and_is_all_or_nothing(local_broker, connect, name, opened):
    log = connect(bootstrap_servers=local_broker.address, transaction_timeout_seconds=1)
    log.create_topics([Topic(name), Topic(f"{name}.out")])
    log.append(numbered(name, range(3)))
    with closing(log.join(name, name)) as share:
        records = take(share, 3)
        local_broker.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(TransportError, match="did not answer"):
                share.commit([Message(f"{name}.out", None, record.value) for record in records])
        finally:
            local_broker.process.send_signal(signal.SIGCONT)
    # With the usual timeout, and under another transactional id, as a replica that takes over.
    share = opened(connect(bootstrap_servers=local_broker.address).join(name, name))

    def finished():
        share.commit([Message(f"{name}.out", None, record.value) for record in share.read(10, 0.1)])
        return reached(log.committed(name), log.ends([name]))

    eventually(finished)
    assert values(contents(log, f"{name}.out")) == [b"0", b"1", b"2"]
