"""TLS and SASL/SCRAM against a real broker."""

import os
import ssl
import subprocess
import sys
import time
from contextlib import closing

import pytest
from pydantic import ValidationError

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.log import KafkaLog
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Topic
from tests.brokers import PASSWORD, USER, make_certificate
from tests.logs import contents, take, values


@pytest.fixture
def scram(local_broker, client):
    return {
        "client": client,
        "bootstrap_servers": local_broker.scram_address,
        "security_protocol": "SASL_SSL",
        "ssl_ca_file": local_broker.certificate,
        "sasl_username": USER,
        "sasl_password": PASSWORD,
    }


@pytest.fixture
def mutual_tls(local_broker, client):
    return {
        "client": client,
        "bootstrap_servers": local_broker.mutual_tls_address,
        "security_protocol": "SSL",
        "ssl_ca_file": local_broker.certificate,
        "ssl_certificate_file": local_broker.certificate,
        "ssl_key_file": local_broker.key,
    }


@pytest.mark.parametrize("login", ["scram", "mutual_tls"])
def test_a_transaction_goes_through(request, login, client, name):
    large = os.urandom(600_000)
    with closing(KafkaLog(KafkaOptions(**request.getfixturevalue(login)))) as log:
        log.create_topics([Topic(name), Topic(f"{name}.out")])
        log.append([Message(name, None, large)])
        with closing(log.join(name, name)) as share:
            share.commit([Message(f"{name}.out", None, take(share, 1)[0].value)])
        assert values(contents(log, f"{name}.out")) == [large]


def test_a_wrong_password_is_one_clear_error_and_is_never_logged(scram):
    settings = scram | {"sasl_password": "wrong-secret-staple"}
    environment = {f"LABELSIEVE_KAFKA__{key.upper()}": str(value) for key, value in settings.items()}
    environment |= {"LABELSIEVE_LOG__LEVEL": "debug", "LABELSIEVE_HTTP__PORT": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "labelsieve", "run"], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert f"refused the SCRAM-SHA-512 login of '{USER}'" in done.stderr.splitlines()[-1]
    assert "wrong-secret-staple" not in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("client", ["kafka-python"])
def test_a_refusal_is_heard_by_a_client_so_slow_that_the_broker_has_hung_up(scram, monkeypatch):
    receive = ssl.SSLSocket.recv

    def dawdle(*arguments):
        data = receive(*arguments)
        time.sleep(0.2)
        return data

    monkeypatch.setattr(ssl.SSLSocket, "recv", dawdle)
    with pytest.raises(UserError, match="refused the SCRAM-SHA-512 login"):
        KafkaLog(KafkaOptions(**scram | {"sasl_password": "wrong"}))


def test_an_unknown_authority_is_refused(scram, tmp_path):
    with pytest.raises(UserError, match="is not trusted"):
        KafkaLog(KafkaOptions(**scram | {"ssl_ca_file": make_certificate(tmp_path)[0]}))


def test_the_wrong_protocol_points_at_the_setting(local_broker):
    with pytest.raises(UserError, match="speaks PLAINTEXT"):
        KafkaLog(KafkaOptions(bootstrap_servers=local_broker.scram_address, connect_timeout_seconds=1))


def test_a_missing_file_is_named(scram, tmp_path):
    with pytest.raises(UserError, match=r"ssl_ca_file .*absent\.pem"):
        KafkaLog(KafkaOptions(**scram | {"ssl_ca_file": tmp_path / "absent.pem"}))


def test_a_password_is_not_sent_or_shown_without_sasl():
    with pytest.raises(ValidationError, match="need security_protocol") as raised:
        KafkaOptions(sasl_username=USER, sasl_password=PASSWORD)
    assert PASSWORD not in str(raised.value)
