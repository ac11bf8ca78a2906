"""Each of these takes one guard out of the process that calls it, for the audit to catch."""

import uuid

from labelsieve.streams.kafka_clients import Producer

construct, transact = Producer.__init__, Producer.transact


def without_atomic_offsets():
    def in_two_transactions(self, messages, positions, member):
        transact(self, messages, {}, member)
        transact(self, [], positions, member)

    Producer.transact = in_two_transactions


def without_group_fencing():
    def as_no_member(self, messages, positions, member):
        transact(self, messages, positions, getattr(member, "group_id", member))

    Producer.transact = as_no_member


def without_learner_fencing():
    def with_own_id(self, options, transactional_id, seconds):
        construct(self, options, f"{transactional_id}-{uuid.uuid4()}", seconds)

    Producer.__init__ = with_own_id
