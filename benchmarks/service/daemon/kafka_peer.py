"""What the daemon is timed against, each as a process: the loop a user would write, and a loop without a model."""

import gc
import sys
import time
from contextlib import closing
from itertools import repeat

import orjson
from confluent_kafka import Consumer, KafkaException, Producer

from benchmarks.harness.messy_workloads import EVERY_WORKLOAD
from benchmarks.service.api.peers import PEERS, Peer
from labelsieve.service.settings import Settings, load_settings
from labelsieve.service.topics import open_transport, scorer_group
from labelsieve.streams.messages import Message

BATCH = 10_000
_NO_ANSWER = b'{"id":"1000000","prediction":"class-0","confidence":0.9712,"model":1}'


def by_hand(settings: Settings, model: Peer, keyed: bool) -> None:
    """Predictions, requests, examples, rejections and offsets in one transaction a batch. It stores no model."""
    events, labels, predictions, requests, examples, rejected = map(
        settings.topic, ("events", "labels", "predictions", "requests", "examples", "rejected")
    )
    broker = {"bootstrap.servers": settings.kafka.bootstrap_servers}
    reading = {"enable.auto.commit": False, "enable.auto.offset.store": False, "auto.offset.reset": "earliest"}
    fetching = {"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10, "queued.max.messages.kbytes": 16 * 2**10}
    consumer = Consumer(broker | reading | fetching | {"group.id": scorer_group(settings)})
    producer = Producer(broker | {"transactional.id": settings.name, "partitioner": "murmur2_random", "linger.ms": 500})
    producer.init_transactions()
    consumer.subscribe([events, labels])
    produce, decide, loads, dumps = producer.produce, model.decide, orjson.loads, orjson.dumps
    asked, offsets, version, spent, started = {}, [], 0, 0, time.monotonic()
    seen, rate = 0, settings.rate
    while True:
        batch, before, offsets = consumer.consume(BATCH, 0.1), offsets, consumer.position(consumer.assignment())
        if not batch and sum(max(each.offset, 0) for each in offsets) == sum(max(each.offset, 0) for each in before):
            continue
        seen += len(batch)
        allowed = settings.advance + int((time.monotonic() - started) * rate.per_second + seen * rate.per_event)
        producer.begin_transaction()
        for message in batch:
            if message.error():
                raise KafkaException(message.error())
            try:
                event = loads(message.value())
                identifier = event.pop("id")
                if message.topic() == labels:
                    features = event.get("event") or asked.pop(identifier)
                    model.learn(features, event["label"])
                    version += 1
                    produce(examples, dumps({"id": identifier, "label": event["label"], "event": features}), identifier)
                    continue
                prediction, confidence, ask = decide(event)
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                produce(rejected, dumps({"reason": repr(error), "offset": message.offset()}))
                continue
            answer = {"id": identifier, "prediction": prediction, "confidence": confidence, "model": version}
            if keyed:
                produce(predictions, dumps(answer), message.key() or identifier, headers=message.headers())
            else:
                produce(predictions, dumps(answer), identifier)
            if ask and spent < allowed:
                asked[identifier], spent = event, spent + 1
                produce(requests, dumps({"id": identifier, "kind": "learn", "event": event}), identifier)
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()


def without_a_model(settings: Settings) -> None:
    """The client and orjson alone: read, decode, and commit a constant answer under each event's id."""
    predictions = settings.topic("predictions")
    with open_transport(settings) as log, closing(log.join(scorer_group(settings), settings.topic("events"))) as share:
        while True:
            keys = [orjson.loads(record.value)["id"].encode() for record in share.read(BATCH, 0.1)]
            share.commit(list(map(Message, repeat(predictions), keys, repeat(_NO_ANSWER))))


def main(workload: str, name: str) -> None:
    model = PEERS[name](EVERY_WORKLOAD[workload]) if name in PEERS else None
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    keyed = EVERY_WORKLOAD[workload].features is not None
    by_hand(load_settings(), model, keyed) if model else without_a_model(load_settings())


if __name__ == "__main__":
    main(*sys.argv[1:])
