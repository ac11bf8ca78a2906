"""What a daemon settles before it scores: that its name is its own, where events begin, and the first model."""

import threading
import time
from contextlib import closing

from labelsieve.logs import Log
from labelsieve.service.settings import Settings
from labelsieve.service.topics import election_group, learner_group, scorer_group
from labelsieve.streams.errors import UserError
from labelsieve.streams.transport import Transport, reached

log = Log(__name__)

_PATIENCE_SECONDS = 120
"""Longer than a learner takes to be elected and to learn one batch of labels."""


def refuse_namesakes(settings: Settings, transport: Transport) -> None:
    """They would share the scorers' group, and each get a part of the events."""
    if transport.has_namesakes([scorer_group(settings), election_group(settings)]):
        raise UserError(
            f"Another deployment with the name {settings.name} is running with other topics. Give each its own name. "
            "To change the topics of one deployment, stop all its replicas first."
        )


def prepare_first_start(settings: Settings, transport: Transport, stop: threading.Event) -> None:
    """It does nothing once any event has been scored."""
    group = scorer_group(settings)
    if any(transport.ends([settings.topic("candidates")]).values()):
        return
    if settings.events.start == "latest" and not transport.committed(group):
        with closing(transport.writer(group)) as writer:
            writer.commit([], transport.ends([settings.topic("events")]))
    _wait_for_labels(settings, transport, stop)


def _wait_for_labels(settings: Settings, transport: Transport, stop: threading.Event) -> None:
    """Otherwise a backlog of events would get null predictions while the labels for them are being learned."""
    ends, learned, moved_at = transport.ends([settings.topic("labels")]), None, 0.0
    while not stop.is_set() and not reached(now := transport.committed(learner_group(settings)), ends):
        if learned is None:
            log.info("scoring starts once the labels that are waiting have been learned")
        if now != learned:
            learned, moved_at = now, time.monotonic()
        elif time.monotonic() - moved_at > _PATIENCE_SECONDS:
            log.warning("no learner takes the labels that are waiting; scoring without them")
            return
        stop.wait(0.1)
