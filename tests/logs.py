"""Reading a transport in tests."""

import json
from contextlib import closing

from labelsieve.streams.transport import read_until
from tests.waiting import eventually


def contents(log, topic):
    with closing(log.reader([topic])) as reader:
        return [record for batch in read_until(reader, log.ends([topic])) for record in batch]


def bodies(log, topic):
    return [json.loads(record.value) for record in contents(log, topic) if record.value is not None]


def take(reader, count):
    """Exactly the next `count` records of a reader or a share."""
    records = []
    eventually(lambda: records.extend(reader.read(count - len(records), 0.1)) or len(records) == count)
    return records


def values(records):
    return [record.value for record in records]
