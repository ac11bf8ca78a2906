"""Works around kafka-python's cost for each message, and its reference cycles."""

import gc
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import kafka
from kafka.partitioner import murmur2

from labelsieve.streams.messages import Message

_SMALL_BYTES = 1024


def send_one(producer: Any, message: Message, **options: int) -> Any:
    return producer.send(message.topic, message.value, message.key, _headers(message), **options)


def _headers(message: Message) -> list[tuple[str, bytes]]:
    """`send` refuses a header without a value, so that goes as an empty one."""
    return [(name, value or b"") for name, value in message.headers or ()]


def queue_in_transaction(producer: Any, messages: Sequence[Message]) -> list[Any]:
    """Returns receipts for some of the messages. A failure of any other fails the transaction.

    `send` opens a batch, and the messages that follow are put straight into it, at a third of the cost. That reaches
    into the client, which is why pyproject.toml pins its minor release.
    """
    receipts, now_ms = [], int(1000 * time.time())
    for place, queue in _by_partition(producer, messages).items():
        done = 0
        while done < len(queue):
            receipts.append(send_one(producer, queue[done], partition=place.partition, timestamp_ms=now_ms))
            done = _fill_batch(producer, place, queue, done + 1, now_ms)
    return receipts


def _by_partition(producer: Any, messages: Sequence[Message]) -> dict[kafka.TopicPartition, list[Message]]:
    by_topic: dict[str, list[Message]] = defaultdict(list)
    for message in messages:
        by_topic[message.topic].append(message)
    queues: dict[kafka.TopicPartition, list[Message]] = {}
    for topic, group in by_topic.items():
        count = len(producer.partitions_for(topic))
        parts = [group] if count == 1 else _split(group, count)
        queues |= {kafka.TopicPartition(topic, number): part for number, part in enumerate(parts)}
    return queues


def _split(messages: list[Message], count: int) -> list[list[Message]]:
    """Keys go where Kafka's own clients put them. Messages without one go together to any partition."""
    parts: list[list[Message]] = [[] for _ in range(count)]
    any_part = random.randrange(count)
    for message in messages:
        parts[any_part if message.key is None else (murmur2(message.key) & 0x7FFFFFFF) % count].append(message)
    return parts


def _fill_batch(producer: Any, place: kafka.TopicPartition, queue: list[Message], start: int, now_ms: int) -> int:
    """Add to the partition's open batch from `start` on. Returns the index of the first message left out."""
    with producer._accumulator._tp_lock(place):
        batches = producer._accumulator._batches[place]
        if not batches:  # The I/O thread has taken it.
            return start
        append = batches[-1].records.append
        for index in range(start, len(queue)):
            each = queue[index]
            key, value = each.key, each.value
            # A larger message may be refused by itself, and needs its own receipt to say so.
            if (
                value is None
                or len(value) > _SMALL_BYTES
                or append(now_ms, key, value, each.headers and _headers(each)) is None
            ):
                return index
    return len(queue)


_LEAST_PAUSE_SECONDS = 1.0
_MOST_TIME_SHARE = 0.02


class _Collector:
    """Each fetch, and each poll that times out, leaves cycles that hold whole responses and their callers' batches.

    Python's collector counts objects and not bytes, so left to itself it would let them grow to gigabytes.
    """

    def __init__(self) -> None:
        self._due = 0.0

    def __call__(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, started = time.monotonic() + _LEAST_PAUSE_SECONDS, time.thread_time()
        gc.collect()
        self._due = max(self._due, time.monotonic() + (time.thread_time() - started) / _MOST_TIME_SHARE)


collect_when_due = _Collector()
