"""The Transport on Apache Kafka."""

import threading
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.admin import Admin, TopicFacts, partitions_of
from labelsieve.streams.kafka.clients import CLIENT_ID, Client, Producer, ReadOptions
from labelsieve.streams.kafka.commit import KafkaGroupMember, KafkaWriter
from labelsieve.streams.kafka.election import KafkaElection
from labelsieve.streams.kafka.kafka_python import adapter as kafka_python
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.kafka.reading import KafkaReader
from labelsieve.streams.kafka.topics import is_fragile, topic_hazards
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Positions, Topic, TransportError

_APPEND_SECONDS = 60
_ANYBODY = ReadOptions()


def load_client(options: KafkaOptions) -> Client:
    has_confluent = find_spec("confluent_kafka") is not None
    if options.client == "kafka-python" or (options.client == "auto" and not has_confluent):
        return kafka_python
    if not has_confluent:
        raise UserError("kafka.client is confluent-kafka, which is not installed: pip install 'labelsieve[confluent]'")
    from labelsieve.streams.kafka.confluent import adapter as kafka_confluent

    return kafka_confluent


class KafkaLog:
    def __init__(self, options: KafkaOptions, reading: ReadOptions = _ANYBODY) -> None:
        """`reading` is how its readers read. Its members of groups differ in the group alone."""
        self._options, self._reading = options, reading
        self._client = load_client(options)
        self._admin = Admin(options)
        self._appender: Producer | None = None
        self._appending = threading.Lock()
        # Part of the transactional id of this replica's scorer, so that one that joins again fences its predecessor.
        self._replica = uuid.uuid4().hex

    def create_topics(self, topics: Sequence[Topic]) -> None:
        existing = self._admin.describe([topic.name for topic in topics])
        if missing := [topic for topic in topics if topic.name not in existing]:
            for topic in missing:
                if refusal := self._admin.create(topic):
                    raise UserError(f"The topic {topic.name} is missing, and Kafka refuses to create it: {refusal}")
            self._admin.wait_for([topic.name for topic in missing])

    def hazards(self, topics: Sequence[Topic]) -> list[str]:
        names = [topic.name for topic in topics]
        facts, configs = self._describe(names), self._admin.configs(names)
        hazards = [hazard for topic in topics for hazard in topic_hazards(topic, configs[topic.name])]
        if fragile := [name for name in names if is_fragile(facts[name].replicas, configs[name])]:
            hazards.append(
                f"One broker's failure can lose or block the records of {', '.join(fragile)}. "
                "Use 3 replicas, min.insync.replicas=2 and no unclean leader election."
            )
        return hazards

    def has_namesakes(self, groups: Sequence[str]) -> bool:
        ours = self._reading.client_id
        return any(each != ours and each.startswith(f"{CLIENT_ID}-") for each in self._admin.members(groups))

    def topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        return {topic: facts.id for topic, facts in self._describe(topics).items()}

    def append(self, messages: Sequence[Message]) -> None:
        with self._appending:
            self._appender = self._appender or self._client.Producer(self._options, None, _APPEND_SECONDS)
            try:
                self._appender.send(messages)
            except Exception:
                self._appender.close()
                self._appender = None
                raise

    def ends(self, topics: Sequence[str]) -> Positions:
        return self._admin.ends(partitions_of(self._describe(topics)))

    def committed(self, group: str) -> Positions:
        return self._admin.committed(group)

    def trim(self, positions: Positions) -> None:
        self._admin.delete_before(positions)

    def reader(self, topics: Sequence[str], start: Positions | None = None) -> KafkaReader:
        with ExitStack() as on_failure:
            consumer = self._client.Consumer(self._options, self._reading)
            on_failure.callback(consumer.close)
            reader = KafkaReader(
                consumer, lambda: self._describe(topics), start or {}, self._options.reset_lost_positions
            )
            on_failure.pop_all()
        return reader

    def writer(self, group: str) -> KafkaWriter:
        # Snapshots are large, and a successor ends a dead writer's transaction without waiting for this limit.
        seconds = 6 * self._options.transaction_timeout_seconds
        return KafkaWriter(self._client.Producer(self._options, group, seconds), group)

    def join(self, group: str, topic: str) -> KafkaGroupMember:
        with ExitStack() as on_failure:
            seconds = self._options.transaction_timeout_seconds
            producer = self._client.Producer(self._options, f"{group}-{self._replica}", seconds)
            on_failure.callback(producer.close)
            consumer = self._client.Consumer(self._options, self._reading._replace(group=group, joins=True))
            on_failure.callback(consumer.close)
            member = KafkaGroupMember(
                consumer, producer, lambda: self._describe([topic]), self._options.reset_lost_positions
            )
            on_failure.pop_all()
        consumer.subscribe(topic)
        return member

    def election(self, group: str, topic: str) -> KafkaElection:
        reading = self._reading._replace(group=group, joins=True, sticky=True)
        return KafkaElection(self._client.Consumer(self._options, reading), topic)

    def close(self) -> None:
        if self._appender:
            self._appender.close()
        self._admin.close()

    def _describe(self, topics: Sequence[str]) -> dict[str, TopicFacts]:
        facts = self._admin.describe(topics)
        # Not the user's error yet: a broker that has just started may not know its topics.
        if missing := [topic for topic in topics if topic not in facts]:
            raise TransportError(f"Kafka does not know the topic {missing[0]}")
        return facts
