"""Asking Kafka about topics and groups.

This is kafka-python whichever client carries the records: librdkafka's admin client crashes the process when it
fetches a group's offsets while the coordinator moves.
"""

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import kafka
from kafka import OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from labelsieve.logs import Log
from labelsieve.streams.kafka.clients import Partition
from labelsieve.streams.kafka.failures import REQUEST_SECONDS
from labelsieve.streams.kafka.kafka_python.connection import bounded, connect, translated_errors
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.kafka.topics import needed_configs, wanted_configs
from labelsieve.streams.transport import Positions, Topic, TransportError

log = Log(__name__)


class TopicFacts(NamedTuple):
    id: str
    partitions: int
    replicas: int


def partitions_of(topics: Mapping[str, TopicFacts]) -> set[Partition]:
    return {(topic, number) for topic, facts in topics.items() for number in range(facts.partitions)}


class Admin:
    """May be shared between threads. It connects again after any failure."""

    def __init__(self, options: KafkaOptions) -> None:
        self._options = options
        self._mutex = threading.Lock()
        self._client: Any = connect(kafka.KafkaAdminClient, options)

    def call[Result](self, call: Callable[[Any], Result]) -> Result:
        client = self._client or self._reconnect()
        try:
            return bounded(REQUEST_SECONDS, lambda: _retried(call, client))
        except RuntimeError as error:  # Another thread has closed this client.
            raise TransportError(str(error)) from None
        except TransportError:
            self._discard(client)
            raise

    def _reconnect(self) -> Any:
        client = connect(kafka.KafkaAdminClient, self._options)
        with self._mutex:
            self._client, replaced = client, self._client
        self._discard(replaced)
        return client

    def _discard(self, client: Any) -> None:
        with self._mutex:
            if self._client is client:
                self._client = None
        if client is not None:
            with suppress(TransportError, RuntimeError):
                bounded(2, client.close)

    def describe(self, topics: Sequence[str]) -> dict[str, TopicFacts]:
        """Leaves out the topics that do not exist."""
        facts = {}
        for topic in self.call(lambda admin: admin.describe_topics(list(topics))):
            name, partitions, error = topic["name"], topic["partitions"], errors.for_code(topic["error_code"])
            if error is errors.NoError:
                replicas = min(len(partition["replica_nodes"]) for partition in partitions)
                facts[name] = TopicFacts(str(topic.get("topic_id")), len(partitions), replicas)
            elif error is not errors.UnknownTopicOrPartitionError:
                with translated_errors():
                    raise error(name)
        return facts

    def create(self, topic: Topic, dry_run: bool = False) -> str | None:
        """Returns why the broker refuses, if it does. A topic that exists already is no refusal."""
        replicas = self._options.replication_factor or next((n for n in (3, 2) if self._has_brokers(topic, n)), 1)
        needed, wanted = needed_configs(topic), wanted_configs(topic, replicas)

        def refusal(configs: Mapping[str, str], validate_only: bool) -> str | None:
            error, message = self._create(topic, replicas, configs, validate_only)
            return None if error in (errors.NoError, errors.TopicAlreadyExistsError) else message or error.__name__

        if not refusal(needed | wanted, dry_run):
            return None
        if cause := refusal(needed, validate_only=True):
            return f"{cause} It needs the settings {needed}."
        # Managed services each refuse some settings, and name them in no common way.
        allowed = {name: value for name, value in wanted.items() if not refusal(needed | {name: value}, True)}
        if not dry_run:
            log.warning(
                "creating a topic without settings that Kafka refuses",
                topic=topic.name,
                settings=sorted(wanted.keys() - allowed),
            )
        return refusal(needed | allowed, dry_run)

    def _has_brokers(self, topic: Topic, count: int) -> bool:
        """Asked this way because the client's `describe_cluster` fails on what brokers before 3.7 answer."""
        return self._create(topic, count, {}, validate_only=True)[0] is not errors.InvalidReplicationFactorError

    def _create(self, topic: Topic, replicas: int, configs: Mapping[str, str], validate_only: bool) -> tuple[type, str]:
        spec = {topic.name: {"num_partitions": topic.partitions, "replication_factor": replicas, "configs": configs}}
        (reply,) = self.call(lambda admin: admin.create_topics(spec, validate_only=validate_only, raise_errors=False))[
            "topics"
        ]
        return errors.for_code(reply["error_code"]), reply.get("error_message") or ""

    def members(self, groups: Sequence[str]) -> list[str]:
        """Their client ids."""
        found = self.call(lambda admin: admin.describe_groups(list(groups)))
        return [member["client_id"] for group in found.values() for member in group["members"]]

    def wait_for(self, topics: Sequence[str]) -> None:
        self.call(lambda admin: admin.wait_for_topics(topics, timeout_ms=1000 * REQUEST_SECONDS))

    def configs(self, topics: Sequence[str]) -> dict[str, dict[str, str]]:
        """Empty for a topic whose configuration this user may not see."""
        resources = [ConfigResource("topic", topic) for topic in topics]
        found = self.call(lambda admin: admin.describe_configs(resources, config_filter="all"))["topic"]
        return {topic: {name: entry["value"] for name, entry in found[topic].items()} for topic in topics}

    def ends(self, partitions: Iterable[Partition]) -> Positions:
        wanted = {TopicPartition(*partition): OffsetSpec.LATEST for partition in partitions}
        return _positions(self.call(lambda admin: admin.list_partition_offsets(wanted)))

    def committed(self, group: str) -> Positions:
        return _positions(self.call(lambda admin: admin.list_group_offsets(group))[group])

    def delete_before(self, positions: Positions) -> None:
        offsets = {TopicPartition(*partition): offset for partition, offset in positions.items()}
        self.call(lambda admin: admin.delete_records(offsets))

    def close(self) -> None:
        self._discard(self._client)


def _retried[Result](call: Callable[[Any], Result], client: Any) -> Result:
    """The admin client gives up when told that a leader or coordinator is still being chosen."""
    deadline = time.monotonic() + REQUEST_SECONDS / 2
    while True:
        try:
            return call(client)
        except errors.BrokerResponseError as error:
            if not isinstance(error, errors.RetriableError) or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def _positions(offsets: Mapping[Partition, Any]) -> Positions:
    return {(topic, number): found.offset for (topic, number), found in offsets.items() if found.offset >= 0}
