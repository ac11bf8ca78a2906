"""The contract that the embedded log and Kafka both keep."""

from contextlib import closing

import pytest

from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.kafka.log import KafkaLog
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Topic, TransportError, reached, read_until
from tests.brokers import CLIENTS
from tests.logs import contents, take, values
from tests.waiting import eventually


@pytest.fixture(scope="module", params=["embedded", *CLIENTS])
def log(request, tmp_path_factory):
    if request.param == "embedded":
        transport = EmbeddedLog(tmp_path_factory.mktemp("log"))
    else:
        address = request.getfixturevalue("bootstrap_servers")
        transport = KafkaLog(KafkaOptions(bootstrap_servers=address, client=request.param))
    with closing(transport):
        yield transport


@pytest.fixture
def source(log, name):
    log.create_topics([Topic(f"{name}.in")])
    log.append([Message(f"{name}.in", None, b"%d" % number) for number in range(10)])
    return f"{name}.in"


@pytest.fixture
def sink(log, name):
    log.create_topics([Topic(f"{name}.out", compacted=True)])
    return f"{name}.out"


def test_records_come_back_in_order_and_unchanged(log, source):
    odd = [Message(source, b"\x00key", b"\xff\x00"), Message(source, b"gone", None), Message(source, None, b"")]
    log.append(odd)
    records = contents(log, source)
    assert [record.offset for record in records] == list(range(13))
    assert [Message(record.topic, record.key, record.value) for record in records[10:]] == odd


def test_creating_a_topic_again_keeps_it(log, source):
    before = log.topic_ids([source])
    log.create_topics([Topic(source)])
    assert len(contents(log, source)) == 10
    assert log.topic_ids([source]) == before


def test_a_reader_resumes_from_its_positions(log, source, opened):
    first = opened(log.reader([source]))
    assert values(take(first, 4)) == [b"0", b"1", b"2", b"3"]
    assert values(take(opened(log.reader([source], first.positions())), 2)) == [b"4", b"5"]


def test_a_reader_follows_several_topics(log, source, sink, opened):
    reader = opened(log.reader([source, sink]))
    take(reader, 10)
    log.append([Message(sink, b"k", b"late")])
    assert values(take(reader, 1)) == [b"late"]
    assert reader.read(10, timeout=0) == []


def test_a_commit_stores_messages_and_positions(log, name, source, sink, opened):
    opened(log.writer(name)).commit([Message(sink, b"k", b"v")], {(source, 0): 7})
    assert values(contents(log, sink)) == [b"v"]
    eventually(lambda: log.committed(name) == {(source, 0): 7})


def test_a_new_writer_fences_the_old_one(log, name, source, sink, opened):
    old = opened(log.writer(name))
    old.commit([Message(sink, b"a", b"old")], {(source, 0): 1})
    new = opened(log.writer(name))
    with pytest.raises(TransportError):
        old.commit([Message(sink, b"b", b"zombie")], {(source, 0): 9})
    assert log.committed(name) == {(source, 0): 1}
    new.commit([Message(sink, b"c", b"new")], {(source, 0): 2})
    assert values(contents(log, sink)) == [b"old", b"new"]


def test_a_share_resumes_after_its_last_commit(log, name, source, sink, opened):
    with closing(log.join(name, source)) as share:
        take(share, 3)
        share.commit([Message(sink, b"k", b"three done")])
        take(share, 2)
    assert values(take(opened(log.join(name, source)), 2)) == [b"3", b"4"]
    assert values(contents(log, sink)) == [b"three done"]


def test_a_share_reaches_the_end_of_a_log_that_ends_in_a_commit(log, name, source, opened):
    opened(log.writer(f"{name}.upstream")).commit([Message(source, None, b"last")], {})
    share = opened(log.join(name, source))

    def done():
        share.read(100, 0.1)
        share.commit([])
        return reached(log.committed(name), log.ends([source]))

    eventually(done)


def test_trimming_keeps_offsets(log, source, opened):
    log.trim({(source, 0): 10})
    log.append([Message(source, None, b"next")])
    reader = opened(log.reader([source]))
    records = [record for batch in read_until(reader, log.ends([source])) for record in batch]
    assert [(record.offset, record.value) for record in records] == [(10, b"next")]


def test_a_lone_candidate_is_elected_and_can_be_succeeded(log, name, source):
    for _ in range(2):
        with closing(log.election(name, source)) as election:
            eventually(election.elected)


def test_kafka_keeps_headers_through_a_transaction(log, source, name):
    headers = [("trace", b"1"), ("trace", b"\xff")]
    with closing(log.writer(name)) as writer:
        writer.commit([Message(source, b"key", b"%d" % number, headers) for number in range(3)], {})
    kept = [record.headers for record in contents(log, source)[10:]]
    assert kept == [None if isinstance(log, EmbeddedLog) else headers] * 3
