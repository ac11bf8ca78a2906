import socket

import kafka
import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType

from labelsieve.service.jobs.check import findings
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.transport import Topic
from tests.programs import labelsieve
from tests.waiting import eventually
from tools.broker.broker import HOST, Broker, free_ports


def said(level, **settings):
    found = findings(Settings(**{"http": {"port": 0}, "model": {"strategy": "frozen"}, **settings}))
    return "\n".join(each.text for each in found if each.level == level)


def test_a_fresh_machine_has_nothing_to_fix_and_stays_untouched(tmp_path):
    assert said("FIX", data_dir=tmp_path / "data") == ""
    assert list(tmp_path.iterdir()) == []


def test_every_fault_is_listed_with_its_setting(tmp_path):
    (tmp_path / "log.sqlite").write_text("This is not a database, however long one looks at it.")
    with socket.create_server((HOST, 0)) as taken:
        settings = {"data_dir": tmp_path, "http__port": taken.getsockname()[1], "targets__file": tmp_path / "none.csv"}
        done = labelsieve(settings, "check")
    assert done.returncode == 1
    for text in ("set another http.port", "not a database", "none.csv", "2 to fix"):
        assert text in done.stdout
    assert "Set data_dir" in said("FIX", data_dir=tmp_path / "log.sqlite" / "inside")
    unreachable = {"bootstrap_servers": f"{HOST}:{free_ports(1)[0]}", "connect_timeout_seconds": 0.2}
    assert "Check kafka.bootstrap_servers" in said("FIX", kafka=unreachable)


def test_kafka_topics_are_judged_and_none_is_created(bootstrap_servers, name):
    settings = {"name": name, "kafka": {"bootstrap_servers": bootstrap_servers}}
    with open_transport(Settings(**settings), create_topics=False) as log:
        log.create_topics([Topic(f"{name}.examples")])
    assert said("FIX", **settings) == ""
    notes = said("note", **settings)
    assert f"will create {name}.events" in notes
    assert f"{name}.examples has cleanup.policy=delete" in notes
    settings["kafka"]["replication_factor"] = 99
    assert f"Create the compacted topic {name}.model" in said("FIX", **settings)


@pytest.mark.long
def test_missing_permissions_are_named(tmp_path):
    authorizer = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    rules = [
        (ResourceType.TOPIC, "locked.requests", ACLOperation.READ),
        (ResourceType.TOPIC, "locked.events", ACLOperation.ALTER_CONFIGS),
        (ResourceType.GROUP, "locked.scorers", ACLOperation.ALTER_CONFIGS),
        (ResourceType.GROUP, "locked.learner", ACLOperation.DESCRIBE),
        (ResourceType.TRANSACTIONAL_ID, "locked.", ACLOperation.DESCRIBE),
    ]
    expected = [
        "Allow READ on the topic locked.events.",
        "Allow WRITE on the topic locked.requests.",
        "Allow READ on the groups locked.scorers, locked.learner.",
        "Allow WRITE on the transactional ids with the prefix 'locked.'.",
    ]
    with Broker(tmp_path, *free_ports(2), authorizer) as broker:
        settings = {"name": "locked", "kafka": {"bootstrap_servers": broker.address}}
        with open_transport(Settings(**settings)) as log:
            log.writer("locked.learner").commit([], {("locked.labels", 0): 0})
        assert said("FIX", **settings) == ""
        admin = kafka.KafkaAdminClient(bootstrap_servers=broker.address)
        # A resource with any rule allows only what its rules allow.
        for kind, prefix, operation in rules:
            pattern = ResourcePattern(kind, prefix, ACLResourcePatternType.PREFIXED)
            assert not admin.create_acls([ACL("User:*", "*", operation, ACLPermissionType.ALLOW, pattern)])["failed"]
        admin.close()
        eventually(lambda: expected[-1] in said("FIX", **settings))
        assert said("FIX", **settings).splitlines() == expected
