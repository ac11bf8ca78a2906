"""Electing one process among replicas: whoever a consumer group gives partition 0 of a topic."""

import threading

from labelsieve.streams.kafka.clients import Consumer
from labelsieve.streams.kafka.reading import JOIN_POLL_SECONDS


class KafkaElection:
    """Polls in a thread of its own, so that the elected process may work for any time without losing its place."""

    def __init__(self, consumer: Consumer, topic: str) -> None:
        self._consumer = consumer
        self._prize = (topic, 0)
        self._elected: bool | None = None
        self._error: Exception | None = None
        self._closing = threading.Event()
        consumer.subscribe(topic)
        self._thread = threading.Thread(target=self._stand, name="election", daemon=True)
        self._thread.start()

    def _stand(self) -> None:
        try:
            while not self._closing.is_set():
                # No position is ever set, so a poll only tends the membership and fetches nothing.
                self._consumer.poll(1, JOIN_POLL_SECONDS)
                # During a rebalance the last result stands: the sticky assignment rarely changes it.
                if self._consumer.membership() is not None:
                    self._elected = self._prize in self._consumer.assignment()
                    self._closing.wait(0.25)
        except Exception as error:
            self._error = error
        finally:
            self._consumer.close()

    def elected(self) -> bool | None:
        if self._error is not None:
            raise self._error
        return self._elected

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2 * JOIN_POLL_SECONDS)
