"""Each of these takes one guard out of the process that calls it, for the audit to catch."""

import os
import uuid

from labelsieve.streams.kafka.confluent import adapter as kafka_confluent
from labelsieve.streams.kafka.kafka_python import adapter as kafka_python
from labelsieve.streams.kafka.log import KafkaLog

PRODUCERS = kafka_python.Producer, kafka_confluent.Producer


def _replace(method, replacement):
    """The replacement gets the real method first."""
    for producer in PRODUCERS:
        real = getattr(producer, method)
        setattr(producer, method, lambda *arguments, real=real: replacement(real, *arguments))


def without_atomic_offsets():
    def in_two_transactions(transact, self, messages, positions, member):
        transact(self, messages, {}, member)
        transact(self, [], positions, member)

    _replace("transact", in_two_transactions)


def without_group_fencing():
    def as_no_member(transact, self, messages, positions, member):
        group = member if isinstance(member, str) else f"{os.environ['LABELSIEVE_NAME']}.scorers"
        transact(self, messages, positions, group)

    _replace("transact", as_no_member)


def without_learner_fencing():
    def with_own_id(construct, self, options, transactional_id, seconds):
        construct(self, options, f"{transactional_id}-{uuid.uuid4()}", seconds)

    _replace("__init__", with_own_id)
    # Or the zombie would stop at the candidates that its successor has deleted, and no audit would take place.
    KafkaLog.trim = lambda self, positions: None
