"""Asks Kafka what this user may do, without writing a record, joining a group or creating a topic."""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kafka import errors

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.admin import Admin
from labelsieve.streams.kafka.failures import REQUEST_SECONDS
from labelsieve.streams.kafka.log import load_client
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.transport import Topic, TransportError


class Permissions:
    def __init__(self, options: KafkaOptions) -> None:
        self._options = options
        self._client = load_client(options)
        self._admin = Admin(options)

    def on_topics(self, names: Sequence[str]) -> dict[str, set[str] | None]:
        """The allowed operations, such as READ. None for a topic that does not exist."""
        found = self._admin.call(lambda admin: admin.describe_topics(list(names)))
        missing = errors.UnknownTopicOrPartitionError.errno
        return {topic["name"]: None if topic["error_code"] == missing else _operations(topic) for topic in found}

    def on_group(self, name: str) -> set[str] | None:
        """None when the group may be described but does not exist yet: Kafka then says no more."""

        def describe(admin: Any) -> set[str] | None:
            try:
                group = admin.describe_groups([name])[name]
            except errors.GroupAuthorizationFailedError:
                return set()
            if errors.GroupAuthorizationFailedError.__name__ in (group["error"] or ""):
                return set()
            return _operations(group) or None

        # A new cluster sets up its group coordinator when it is first asked for one.
        deadline = time.monotonic() + 2 * REQUEST_SECONDS
        while time.monotonic() < deadline:
            with suppress(TransportError):
                return self._admin.call(describe)
            time.sleep(0.25)
        return self._admin.call(describe)

    def creation_refusal(self, topic: Topic) -> str | None:
        return self._admin.create(topic, dry_run=True)

    def may_transact(self, prefix: str) -> bool:
        """Tries an id of its own, as taking a running replica's would fence that replica."""
        try:
            self._client.Producer(self._options, f"{prefix}-check-{uuid.uuid4().hex[:8]}", 10).close()
        except TransportError:
            raise
        except UserError:
            return False
        return True

    def close(self) -> None:
        self._admin.close()


def _operations(resource: dict[str, Any]) -> set[str]:
    return set(resource.get("authorized_operations") or ())
