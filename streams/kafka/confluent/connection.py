"""Connecting a confluent-kafka client, and telling its failures in the transport's terms."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.failures import ACCESS_DENIED, REQUEST_SECONDS, TOO_LARGE, UNWORKABLE
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.kafka.tokens import tokens_for
from labelsieve.streams.transport import TransportError

_USERS_TO_FIX = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: ACCESS_DENIED,
    KafkaError.GROUP_AUTHORIZATION_FAILED: ACCESS_DENIED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: ACCESS_DENIED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: ACCESS_DENIED,
    KafkaError.MSG_SIZE_TOO_LARGE: TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE: TOO_LARGE,
    KafkaError.TOPIC_EXCEPTION: UNWORKABLE,
    KafkaError.INVALID_SESSION_TIMEOUT: UNWORKABLE,
    KafkaError.INVALID_TRANSACTION_TIMEOUT: UNWORKABLE,
    KafkaError._INVALID_ARG: UNWORKABLE,
}

# The client's own log goes nowhere: it repeats each retry, and would be written to standard error.
_client_log = logging.Logger("librdkafka")
_client_log.addHandler(logging.NullHandler())
# Closing a producer whose commit has failed warns of that failure again.
warnings.filterwarnings("ignore", "Producer ", RuntimeWarning, r"labelsieve\.streams\.")


def shared_config(options: KafkaOptions) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap.servers": options.bootstrap_servers,
        "client.id": "labelsieve",
        "security.protocol": options.security_protocol,
        "socket.timeout.ms": 1000 * REQUEST_SECONDS,
        "reconnect.backoff.max.ms": 1000,
        "topic.metadata.refresh.interval.ms": 10_000,
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "logger": _client_log,
        "log_level": 0,
    }
    if options.security_protocol.endswith("SSL"):
        files = {
            "ssl.ca.location": options.ssl_ca_file,
            "ssl.certificate.location": options.ssl_certificate_file,
            "ssl.key.location": options.ssl_key_file or options.ssl_certificate_file,
        }
        config |= {name: str(path) for name, path in files.items() if path}
        if options.ssl_key_password:
            config["ssl.key.password"] = options.ssl_key_password.get_secret_value()
    if options.uses_tokens:
        tokens = tokens_for(options)
        tokens.current()  # The client would only log why there is none.
        config["sasl.mechanism"] = "OAUTHBEARER"
        config["oauth_cb"] = lambda _: (*tokens.current(), "labelsieve", options.token_extensions)
    elif options.sasl_password:
        config["sasl.mechanism"] = options.sasl_mechanism
        config["sasl.username"] = options.sasl_username
        config["sasl.password"] = options.sasl_password.get_secret_value()
    return config


def translated(error: KafkaError) -> UserError:
    """What another try cannot mend is the user's to fix. Anything else calls for a new client."""
    if words := _USERS_TO_FIX.get(error.code()):
        return UserError(words.format(error.str()))
    timed_out = error.code() in (KafkaError._TIMED_OUT, KafkaError._TIMED_OUT_QUEUE, KafkaError._MSG_TIMED_OUT)
    return TransportError(f"Kafka did not answer in time: {error.str()}" if timed_out else error.str())


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translated(error.args[0]) from None
