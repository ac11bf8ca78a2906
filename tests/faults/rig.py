"""Daemon processes on a real broker under load, with a labeller, and the separate reader that audits them."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import count, cycle

import kafka
import psutil

from labelsieve.service.settings import Settings
from labelsieve.service.topics import learner_group, open_transport, scorer_group
from labelsieve.streams.transport import TransportError, reached
from tests.brokers import CLIENTS
from tests.faults import traffic
from tests.faults.audit import Accounts, Stored, audit
from tests.faults.forked import Forked
from tests.waiting import eventually
from tools.replica import Replica, total

SHARE, ADVANCE, MACHINE_SHARE = 0.02, 20, 0.04
SESSION_SECONDS = 3
_PATIENT = {"reconnect_backoff_max_ms": 500, "metadata_max_age_ms": 2000}


class Rig:
    """The daemons reach the broker at `daemon_address`. The load, the labeller and the audit go to `address`.

    With the client "both", replicas take turns, so that they share groups and restore each other's state.
    """

    def __init__(self, name, folder, client, address, daemon_address=None):
        self.folder, self.address = folder, address
        self.settings = Settings(name=name, kafka={"bootstrap_servers": address, "partitions": 3})
        self.topic = self.settings.topic
        self.environment = {
            "name": name,
            "budget": f"{SHARE:.0%}",
            "model__capacity": 300,
            "requests__expire_seconds": 20,
            "requests__unmatched_seconds": 20,
            "kafka__bootstrap_servers": daemon_address or address,
            "kafka__session_timeout_seconds": SESSION_SECONDS,
            "kafka__transaction_timeout_seconds": SESSION_SECONDS,
        }
        self._clients = cycle(CLIENTS if client == "both" else [client])
        self.environment["kafka__client"] = next(self._clients)
        self.remove_guard = None
        self.replicas = []
        self.events_per_second, self.width, self.answering = 500, 12, True
        self._replica_numbers, self._event_numbers = count(), count()
        self._random = random.Random(0)
        self._load_ends = threading.Event()
        self._loads, self._labellers = [], traffic.ONE_PERSON

    def __enter__(self):
        with ExitStack() as stack:
            self.log = stack.enter_context(open_transport(self.settings))
            self.admin = stack.enter_context(closing(kafka.KafkaAdminClient(bootstrap_servers=self.address)))
            self.producer = stack.enter_context(kafka.KafkaProducer(bootstrap_servers=self.address, **_PATIENT))
            self._workers = stack.enter_context(ThreadPoolExecutor())
            stack.callback(self._load_ends.set)
            stack.callback(lambda: [replica.kill() for replica in self.replicas])
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_a_team_and_a_machine(self):
        self._labellers, self.environment["machine__budget"] = traffic.TEAM, f"{MACHINE_SHARE:.0%}"

    def start(self, *options, **settings):
        log = self.folder / f"replica-{next(self._replica_numbers)}.log"
        launch = partial(Forked, prepare=self.remove_guard)
        self.replicas.append(Replica(self.environment | settings, log, *options, launch=launch))
        self.environment["kafka__client"] = next(self._clients)
        return self.replicas[-1]

    def scale_to(self, wanted):
        while len(self.replicas) > wanted:
            self.stop(self.replicas[0])
        while len(self.replicas) < wanted:
            self.start()
        self.until(lambda: all(replica.ready() for replica in self.replicas))

    def stop(self, replica):
        self.replicas.remove(replica)
        with replica:
            assert replica.stop() == 0, replica.log.read_text()

    def kill(self, replica):
        self.replicas.remove(replica)
        replica.kill()

    def last_words(self, replica):
        """The last line of a replica that is expected to fail."""
        assert replica.process.wait() == 1
        self.replicas.remove(replica)
        assert "Traceback" not in replica.log.read_text()
        return replica.log.read_text().splitlines()[-1]

    def owner_of(self, port):
        for replica in self.replicas:
            if any(link.laddr.port == port for link in psutil.Process(replica.process.pid).net_connections("tcp")):
                return replica
        raise LookupError(port)

    def learner(self):
        return self.until(lambda: next(filter(Replica.is_learner, self.replicas), None))

    def until(self, check):
        """Wait, and fail at once if a replica or the load dies unbidden."""

        def checked():
            for replica in list(self.replicas):
                status = replica.process.poll()
                assert status is None or replica not in self.replicas, f"{status}: {replica.log.read_text()[-3000:]}"
            for load in self._loads:
                if load.done():
                    load.result()
            with suppress(TransportError):
                return check() or time.sleep(0.15)

        return eventually(checked, seconds=300)

    def warm_up(self, replicas):
        self.scale_to(replicas)
        self.start_load()
        self.wait_for_labels()

    def start_load(self):
        self._load_ends.clear()
        self._loads = [self._workers.submit(self._feed)]
        self._loads += [self._workers.submit(self._label, *each) for each in self._labellers.items()]

    def send_events(self, number, **options):
        for _ in range(number):
            key, value = traffic.event(next(self._event_numbers), self._random, self.width)
            self.producer.send(self.topic("events"), value, key, **options)

    def _feed(self):
        while not self._load_ends.wait(0.1):
            self.send_events(self.events_per_second // 10)

    def _label(self, short, answers):
        chance = random.Random(1)
        with closing(self._consumer(self.topic(short))) as requests:
            while not self._load_ends.is_set():
                if not self.answering:
                    time.sleep(0.1)
                    continue
                for records in requests.poll(200).values():
                    for record in records:
                        for value in answers(json.loads(record.value), chance):
                            self.producer.send(self.topic("labels"), value)

    def wait_for_progress(self):
        """Until all that has been sent so far is scored, and the learner has taken what follows from it."""
        for group, inputs in ((scorer_group, ["events"]), (learner_group, ["candidates", "labels"])):
            self._wait_for_group(group(self.settings), [self.topic(short) for short in inputs])

    def _wait_for_group(self, group, topics):
        ends = self.until(lambda: self.log.ends(topics))
        self.until(lambda: reached(self.log.committed(group), ends))

    def wait_for_labels(self, number=30):
        self.until(lambda: total(self.learner().metrics(), "labels_total") >= number)

    def stop_load(self):
        self._load_ends.set()
        for load in self._loads:
            load.result()
        self.producer.flush()

    def audit(self):
        """End the load, let the daemons finish and stop, and return the promises that they broke."""
        self.stop_load()
        self.wait_for_progress()
        # Two unfenced learners publish rival models under the same numbers, and scorers may never agree.
        if not self.remove_guard:
            self.until(self._agree_on_the_model)
        self.scale_to(0)
        accounts = self._stored_accounts()
        short_names = ("events", "predictions", "labels", "examples", "rejected", *self._labellers)
        self.topics = {short: self.read(short) for short in short_names}
        assert self.topics["requests"], "nothing happened that could be audited"
        return audit(self.topics, accounts, SHARE, ADVANCE, MACHINE_SHARE)

    def _agree_on_the_model(self):
        newest = self.learner().metrics().get("labelsieve_model_version")
        scorers = [metrics for metrics in map(Replica.metrics, self.replicas) if "labelsieve_events_total" in metrics]
        return {metrics.get("labelsieve_scorer_model_version") for metrics in scorers} == {newest}

    def _stored_accounts(self):
        """From a fresh learner, so that they are what was stored. It lets no waiting label expire."""
        self.start("--role", "learner", requests__unmatched_seconds=10**6)
        metrics = self.learner().metrics()
        self.scale_to(0)
        names = ("learner_events_total", "requests_total", "labels_total", "waiting_labels", "machine_requests_total")
        return Accounts(*(total(metrics, name) for name in names))

    def read(self, short):
        """A topic's committed records, through a plain consumer rather than the daemon's transport."""
        stored, ends = [], self.log.ends([self.topic(short)])
        with closing(self._consumer(self.topic(short))) as consumer:
            while any(consumer.position(kafka.TopicPartition(*place)) < end for place, end in ends.items()):
                for records in consumer.poll(200, max_records=10_000).values():
                    stored += [Stored(record.partition, record.offset, record.value) for record in records]
        return stored

    def _consumer(self, topic):
        consumer = kafka.KafkaConsumer(
            bootstrap_servers=self.address, isolation_level="read_committed", auto_offset_reset="earliest", **_PATIENT
        )
        consumer.assign([kafka.TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)])
        return consumer
