"""Changing the stored state from outside a daemon: rebuilding the model, and forgetting an event."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import msgspec

from labelsieve.ops.status import LearnerStatus
from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.settings import Settings
from labelsieve.service.topics import election_group, learner_group
from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import AlreadyRunningError, Transport, reached

_WAIT_SECONDS = 120


def rebuild(settings: Settings, transport: Transport) -> LearnerStatus:
    """Fit a new model to the examples topic. The budget and the open requests stay as they are."""
    try:
        with _as_learner(settings, transport, rebuild=True) as session:
            return session.status()
    except AlreadyRunningError:
        raise UserError(
            "A learner is running. Stop the daemons with the role all or learner, then rebuild; scorers may stay."
        ) from None


def forget(settings: Settings, transport: Transport, identifiers: Sequence[str]) -> None:
    """Have the learner erase these events, and return once it has."""
    labels = settings.topic("labels")
    transport.append(
        [Message(labels, each.encode(), msgspec.json.encode({"id": each, "forget": True})) for each in identifiers]
    )
    catch_learner_up(settings, transport)
    if isinstance(transport, EmbeddedLog):
        transport.empty_journal()


def catch_learner_up(settings: Settings, transport: Transport) -> None:
    """Return once all on the labels topic has been taken. If no learner is running, act as the learner."""
    ends = transport.ends([labels := settings.topic("labels")])
    if reached(transport.committed(learner_group(settings)), ends):
        return
    try:
        with _as_learner(settings, transport) as session:
            while not reached(session.positions(), ends):
                session.step(timeout=0.25)
    except AlreadyRunningError:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not reached(transport.committed(learner_group(settings)), ends):
            if time.monotonic() > deadline:
                raise UserError(
                    f"The learner has not reached the end of {labels} in {_WAIT_SECONDS} s. "
                    "An order that is stored there is carried out when it does."
                ) from None
            time.sleep(0.25)


@contextmanager
def _as_learner(settings: Settings, transport: Transport, rebuild: bool = False) -> Iterator[LearningSession]:
    with closing(transport.election(election_group(settings), settings.topic("model"))) as election:
        deadline = time.monotonic() + _WAIT_SECONDS
        while (elected := election.elected()) is None:
            if time.monotonic() > deadline:
                raise UserError(f"The group {election_group(settings)} has not chosen a learner in {_WAIT_SECONDS} s.")
            time.sleep(0.1)
        if not elected:
            raise AlreadyRunningError
        session = LearningSession(settings, transport, threading.Event(), inputs=["labels"], rebuild=rebuild)
        with closing(session):
            yield session
            session.finish()
