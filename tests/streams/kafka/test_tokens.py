"""OAUTHBEARER against a real broker, with a stand-in for the token server; and MSK's signed tokens."""

import base64
import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.confluent import connection as kafka_confluent_connection
from labelsieve.streams.kafka.kafka_python import connection as kafka_python_connection
from labelsieve.streams.kafka.log import KafkaLog
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.kafka.tokens import Tokens
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Topic
from tests.logs import contents, take, values
from tools.broker.broker import HOST


def part(content):
    return base64.urlsafe_b64encode(json.dumps(content).encode()).decode().rstrip("=")


class TokenServer(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.forms.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"sieve:top-secret").decode()
        token = f"{part({'alg': 'none'})}.{part({'sub': 'sieve', 'exp': int(time.time()) + self.server.life})}."
        self.send_response(200 if known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token, "expires_in": 600} if known else {"error": "no"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer((HOST, 0), TokenServer) as server:
        server.forms, server.life = [], 600
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def oauth(local_broker, server):
    return {
        "bootstrap_servers": local_broker.scram_address,
        "security_protocol": "SASL_SSL",
        "ssl_ca_file": local_broker.certificate,
        "sasl_mechanism": "OAUTHBEARER",
        "sasl_oauth_token_url": f"http://{HOST}:{server.server_port}/token",
        "sasl_oauth_scope": "kafka",
        "sasl_oauth_extensions": "logicalCluster=lkc-1,identityPoolId=pool-2",
        "sasl_username": "sieve",
        "sasl_password": "top-secret",
    }


def test_a_transaction_goes_through_on_one_token(oauth, server, client, name):
    with closing(KafkaLog(KafkaOptions(**oauth, client=client))) as log:
        log.create_topics([Topic(name), Topic(f"{name}.out")])
        log.append([Message(name, None, b"1")])
        with closing(log.join(name, name)) as share:
            share.commit([Message(f"{name}.out", None, take(share, 1)[0].value)])
        assert values(contents(log, f"{name}.out")) == [b"1"]
    assert server.forms == [{"grant_type": ["client_credentials"], "scope": ["kafka"]}]


def test_a_token_is_renewed_before_it_expires(oauth, server, monkeypatch):
    tokens = Tokens(KafkaOptions(**oauth))
    first = tokens.current()
    monkeypatch.setattr(time, "time", lambda: first.expires_at - 100)
    assert tokens.current().expires_at > first.expires_at


def test_a_wrong_secret_and_a_refused_token_are_told_apart(oauth, server):
    with pytest.raises(UserError, match="HTTP 401 and no token") as caught:
        KafkaLog(KafkaOptions(**oauth | {"sasl_password": "old-secret"}))
    assert "old-secret" not in str(caught.value)
    server.life = -600
    with pytest.raises(UserError, match="refused the OAUTHBEARER token"):
        KafkaLog(KafkaOptions(**oauth))


def test_both_clients_get_a_token_signed_for_msk(monkeypatch):
    made_up = {"ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "made-up", "EC2_METADATA_DISABLED": "true"}
    for name, value in made_up.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    options = KafkaOptions(security_protocol="SASL_SSL", sasl_mechanism="AWS_MSK_IAM", aws_region="eu-west-1")
    token, expires_at, *_ = kafka_confluent_connection.shared_config(options)["oauth_cb"]("")
    assert kafka_python_connection._shared_config(options)["sasl_oauth_token_provider"].token() == token
    signed = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "===").decode()).query)
    assert signed["Action"] == ["kafka-cluster:Connect"]
    assert signed["X-Amz-Credential"][0].startswith("MADEUP/")
    assert "/eu-west-1/" in signed["X-Amz-Credential"][0]
    assert time.time() < expires_at < time.time() + 3600
