"""A transport in memory with Kafka's rules, in which any step of a commit can be a process's last."""

from collections import defaultdict

from labelsieve.streams.messages import Record
from labelsieve.streams.transport import LostPositionError, TransportError


class Crash(Exception):
    """The process that made this call is gone."""


class MemoryLog:
    """`step` is called before each thing that a commit does, and after the last. It may raise."""

    def __init__(self, partitions, random, step):
        self.records = {(topic, number): [] for topic, count in partitions.items() for number in range(count)}
        self.starts = defaultdict(int)
        self.offsets = defaultdict(dict)
        self.epochs = defaultdict(int)
        self.members = []
        self.generation = 0
        self.random = random
        self.step = step

    def stored(self, topic):
        return [record for place in self.places([topic]) for record in self.records[place] if record]

    def places(self, topics):
        return [place for place in self.records if place[0] in topics]

    def append(self, messages):
        for message in messages:
            record = self._reserve(message)
            self.records[record.topic, record.partition][record.offset] = record

    def transact(self, group, messages, positions, allowed):
        """As in Kafka, messages take their offsets first, and an aborted one leaves a gap."""
        written = []
        for topic in dict.fromkeys(message.topic for message in messages):
            self.step(f"send {topic}")
            written += [self._reserve(message) for message in messages if message.topic == topic]
        self.step("commit")
        if not allowed:
            raise TransportError("fenced")
        for record in written:
            self.records[record.topic, record.partition][record.offset] = record
        for place in {(record.topic, record.partition) for record in written}:
            self.records[place].append(None)  # The commit marker.
        self.offsets[group] |= positions
        self.step("reply")

    def _reserve(self, message):
        place = self.random.choice(self.places([message.topic]))
        self.records[place].append(None)
        return Record(*place, len(self.records[place]) - 1, message.key, message.value)

    def topic_ids(self, topics):
        return dict.fromkeys(topics, "")

    def ends(self, topics):
        return {place: len(self.records[place]) for place in self.places(topics)}

    def committed(self, group):
        return dict(self.offsets[group])

    def trim(self, positions):
        self.step("trim")
        for place, offset in positions.items():
            self.starts[place] = max(self.starts[place], offset)

    def reader(self, topics, start=None):
        return Reader(self, self.places(topics), start or {})

    def writer(self, group):
        return Writer(self, group)

    def join(self, group, topic):
        share = GroupMember(self, group, topic)
        self.members.append(share)
        self.generation += 1
        return share

    def expel(self, share):
        if share in self.members:
            self.members.remove(share)
            self.generation += 1


class Reader:
    def __init__(self, log, places, start):
        self.log = log
        self.at = {place: start.get(place, log.starts[place]) for place in places}

    def read(self, limit, timeout):
        """Any part of what there is, so that batches end in every place."""
        records = []
        for place, offset in self.at.items():
            if offset < self.log.starts[place]:
                raise LostPositionError("trimmed")
            taken = self.log.records[place][offset:][: min(limit - len(records), self.log.random.choice([3, 30, 3000]))]
            self.at[place] += len(taken)
            records += filter(None, taken)
        return records

    def positions(self):
        return dict(self.at)

    def close(self):
        pass


class Writer:
    def __init__(self, log, group):
        self.log, self.group = log, group
        self.epoch = log.epochs[group] = log.epochs[group] + 1

    def commit(self, messages, positions):
        self.log.transact(self.group, messages, positions, self.is_current())

    def is_current(self):
        return self.epoch == self.log.epochs[self.group]

    def close(self):
        pass


class GroupMember:
    def __init__(self, log, group, topic):
        self.log, self.group, self.topic = log, group, topic
        self.generation = self.reader = None

    def read(self, limit, timeout):
        log = self.log
        if self.generation != log.generation:
            self.generation = log.generation
            mine = log.places([self.topic])[log.members.index(self) :: len(log.members)]
            self.reader = Reader(log, mine, log.committed(self.group))
            return []
        return self.reader.read(limit, timeout)

    def commit(self, messages):
        self.log.step("stall")
        self.log.transact(self.group, messages, self.reader.positions(), self.is_current())

    def is_current(self):
        return self.generation == self.log.generation

    def joined(self):
        return True

    def close(self):
        self.log.expel(self)
