"""The daemon and the bridge at work on the oldest supported Kafka and the newest, under exactly the documented ACLs."""

import json
import os
import re
import subprocess
from contextlib import closing
from pathlib import Path

import kafka
import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType

from labelsieve.service.jobs.check import findings
from labelsieve.service.labelling.label_studio.client import LabelStudio
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Topic
from tests.logs import bodies
from tests.service.daemon.test_daemon import running
from tests.service.labelling.label_studios import imitated_studio
from tests.service.labelling.test_bridge import choice
from tests.service.world import two_blobs
from tests.waiting import eventually
from tools.broker.broker import HOST, OLDEST_VERSION, Broker, BrokerError, free_ports
from tools.replica import LABELSIEVE, environment

KINDS = {"Topic": ResourceType.TOPIC, "Group": ResourceType.GROUP, "Transactional id": ResourceType.TRANSACTIONAL_ID}
USERS = ("daemon", "bridge")


def documented_acls(name):
    page = (Path(__file__).parents[3] / "docs/how-to/deploy.md").read_text(encoding="utf-8")
    for kind, resources, *cells in re.findall(rf"^\| ({'|'.join(KINDS)}) \|(.*)\|(.*)\|(.*)\|$", page, re.MULTILINE):
        for resource in re.findall("`(.*?)`", resources):
            how = ACLResourcePatternType["PREFIXED" if resource.endswith("*") else "LITERAL"]
            pattern = ResourcePattern(KINDS[kind], resource.replace("NAME", name).rstrip("*"), how)
            for user, cell in zip(USERS, cells, strict=True):
                for operation in re.findall("[A-Z_]+", cell):
                    yield ACL(f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, pattern)


@pytest.fixture(scope="module", params=[OLDEST_VERSION, pytest.param(None, id="newest", marks=pytest.mark.long)])
def broker(request, tmp_path_factory):
    plain, controller, guarded = free_ports(3)
    public = f"PLAINTEXT://{HOST}:{plain},SASL_PLAINTEXT://{HOST}:{guarded}"
    logins = " ".join(f'user_{user}="{user}-password"' for user in USERS)
    properties = {
        "listeners": f"{public},CONTROLLER://{HOST}:{controller}",
        "advertised.listeners": public,
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {logins};"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    try:
        broker = Broker(tmp_path_factory.mktemp("kafka"), plain, controller, properties, request.param)
    except BrokerError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"No Kafka to test against. {error}")
    broker.guarded_address = f"{HOST}:{guarded}"
    with broker:
        yield broker


def test_a_request_goes_to_label_studio_and_its_answer_is_learned(broker, client, name):
    def login(user):
        address = {"bootstrap_servers": broker.guarded_address, "security_protocol": "SASL_PLAINTEXT"}
        return address | {
            "sasl_mechanism": "PLAIN",
            "sasl_username": user,
            "sasl_password": f"{user}-password",
            "client": client,
        }

    def bridge_once():
        variables = {f"LABELSIEVE_KAFKA__{key.upper()}": value for key, value in login("bridge").items()}
        variables |= {"LABELSIEVE_NAME": name, "LABELSIEVE_LABELS__CLASSES": '["up", "down"]'}
        command = [*LABELSIEVE, "bridge", "label-studio", "--url", studio.url, "--once"]
        subprocess.run(command, env=environment({}) | variables | {"LABEL_STUDIO_API_KEY": studio.token}, check=True)

    settings = Settings(name=name, kafka=login("daemon"), http={"port": 0})
    with closing(kafka.KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        assert not admin.create_acls(list(documented_acls(name)))["failed"]
    with open_transport(Settings(name=name, kafka={"bootstrap_servers": broker.address})) as log:
        log.create_topics([Topic(f"{name}.label-studio", compacted=True)])
        log.append([Message(settings.topic("events"), None, json.dumps(each).encode()) for each in two_blobs(30)])
        with running(settings) as daemon, imitated_studio() as studio:
            eventually(lambda: bodies(log, settings.topic("requests")))
            bridge_once()
            with closing(LabelStudio(studio.url, studio.token)) as studio_client:
                task = studio.tasks(studio_client.find_project(f"labelsieve: {name}"))[0]
            studio.annotate(task, choice("up"))
            bridge_once()
            eventually(lambda: bodies(log, settings.topic("examples")) and daemon.caught_up())
            assert [each.text for each in findings(settings) if each.level == "FIX" or "Allow" in each.text] == []
        assert len(bodies(log, settings.topic("predictions"))) == 30
