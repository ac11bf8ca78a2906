"""Each of these fails without one of our patches to kafka-python. That of its socket reads is in test_security.py."""

import gc
import math
import signal
import threading
import weakref

import kafka
import pytest

from labelsieve.streams.kafka.kafka_python import workarounds
from labelsieve.streams.kafka.kafka_python.adapter import Producer
from labelsieve.streams.kafka.log import KafkaLog, load_client
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Topic, TransportError
from tests.logs import contents, values
from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports


@pytest.fixture
def log(local_broker, name, opened):
    log = opened(KafkaLog(KafkaOptions(bootstrap_servers=local_broker.address, client="kafka-python")))
    log.create_topics([Topic(name)])
    return log


def test_an_absent_broker_is_named_with_the_cause_and_leaves_no_thread():
    address, before = f"{HOST}:{free_ports(1)[0]}", set(threading.enumerate())
    with pytest.raises(TransportError, match=f"Cannot reach Kafka at {address}.*REFUSED"):
        KafkaLog(KafkaOptions(bootstrap_servers=address, connect_timeout_seconds=2))
    eventually(lambda: set(threading.enumerate()) <= before, seconds=10)


def test_small_messages_are_queued_without_a_call_and_a_future_each(log, name, opened, monkeypatch):
    writer, sends, send = opened(log.writer(name)), [], kafka.KafkaProducer.send
    monkeypatch.setattr(kafka.KafkaProducer, "send", lambda *given, **more: sends.append(1) or send(*given, **more))
    bodies = [b"%d" % number for number in range(5000)]
    writer.commit([Message(name, None, body) for body in bodies], {})
    assert values(contents(log, name)) == bodies
    assert len(sends) < 50


def test_a_producer_with_undelivered_messages_closes_and_leaves_no_thread(local_broker, log, name):
    before = set(threading.enumerate())
    producer = Producer(KafkaOptions(bootstrap_servers=local_broker.address), None, seconds=1)
    eventually(lambda: producer.send([Message(name, None, b"first")]) is None)
    local_broker.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(TransportError):
            producer.send([Message(name, None, b"second")])
        producer.close()
        eventually(lambda: set(threading.enumerate()) <= before, seconds=10)
    finally:
        local_broker.process.send_signal(signal.SIGCONT)


def test_an_idle_read_does_not_keep_its_callers_batch_alive(log, name, opened, monkeypatch, request):
    monkeypatch.setattr(workarounds.collect_when_due, "_due", math.inf)
    request.addfinalizer(gc.enable)
    gc.disable()
    reader = opened(log.reader([name]))

    def step():
        batch = {"a large batch"}
        reader.read(10, timeout=0.02)
        return weakref.ref(batch)

    batches = [step() for _ in range(20)]
    workarounds.collect_when_due._due = 0
    reader.read(10, timeout=0)
    assert not any(batch() for batch in batches[:10])


@pytest.mark.parametrize(("installed", "expected"), [(True, "confluent"), (False, "kafka_python")])
def test_the_default_client_is_the_quickest_that_is_installed(monkeypatch, installed, expected):
    monkeypatch.setattr("labelsieve.streams.kafka.log.find_spec", lambda _: installed or None)
    assert load_client(KafkaOptions()).__package__.endswith(expected)
    assert load_client(KafkaOptions(client="kafka-python")).__package__.endswith("kafka_python")
