"""What both Kafka clients need to connect, and the words in which their failures are told."""

import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka_options import KafkaOptions
from labelsieve.streams.transport import TransportError

Result = TypeVar("Result")

REQUEST_SECONDS = 15

ACCESS_DENIED = "Kafka denied access: {}. Check this user's credentials and ACLs."
TOO_LARGE = "A message is too large for Kafka or for its topic's max.message.bytes: {}"
UNWORKABLE = "Kafka cannot work with these settings: {}"


def unreachable(options: KafkaOptions, cause: object) -> TransportError:
    return TransportError(
        f"Cannot reach Kafka at {options.bootstrap_servers} within {options.connect_timeout_seconds:g} s "
        f"({cause or 'no answer'}). Check kafka.bootstrap_servers, and that the listener there "
        f"speaks {options.security_protocol} (kafka.security_protocol)."
    )


def refused_login(options: KafkaOptions) -> UserError:
    return UserError(
        f"Kafka at {options.bootstrap_servers} refused the {options.sasl_mechanism} login of "
        f"{options.sasl_username!r}. Check kafka.sasl_username, kafka.sasl_password and kafka.sasl_mechanism."
    )


def untrusted(options: KafkaOptions, cause: object) -> UserError:
    return UserError(
        f"The TLS certificate of Kafka at {options.bootstrap_servers} is not trusted ({cause}). "
        "Check kafka.ssl_ca_file and the host name."
    )


def tls_context(options: KafkaOptions) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.ssl_ca_file)
    except OSError as error:
        raise UserError(f"Cannot load kafka.ssl_ca_file {options.ssl_ca_file}: {error}") from None
    if options.ssl_certificate_file:
        # With None, OpenSSL would ask on the terminal.
        password = options.ssl_key_password.get_secret_value() if options.ssl_key_password else ""
        try:
            context.load_cert_chain(options.ssl_certificate_file, options.ssl_key_file, password)
        except OSError as error:
            raise UserError(
                f"Cannot load kafka.ssl_certificate_file {options.ssl_certificate_file} with its key: {error}. "
                "Check kafka.ssl_key_file and kafka.ssl_key_password."
            ) from None
    return context


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """Run a client call that has no time limit of its own. After a timeout its client must not be used again."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    # Not an executor: the interpreter would wait for its threads at exit.
    threading.Thread(target=run, name="kafka-call", daemon=True).start()
    if not wait([outcome], seconds).done:
        raise TransportError(f"Kafka did not answer within {seconds:g} s")
    return outcome.result()
