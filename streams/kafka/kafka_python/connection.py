"""Connecting a kafka-python client, and telling its failures in the transport's terms."""

import logging
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.failures import ACCESS_DENIED, REQUEST_SECONDS, TOO_LARGE, UNWORKABLE, within
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.kafka.tokens import tokens_for
from labelsieve.streams.transport import TransportError

_RECEIVE_BYTES = 120 * 2**10
_REFUSED_LOGIN = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)


class _ConnectionFailures(logging.Handler):
    """Keeps the last reason why a connection failed: kafka-python logs it, and raises a bare timeout."""

    last: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        # The broker hangs up right after refusing a login, so a retry may show only the lost connection.
        if isinstance(self.last, _REFUSED_LOGIN):
            return
        if record.name == "kafka.net.manager" and isinstance(record.args, tuple):
            for argument in record.args:
                if isinstance(argument, BaseException) and not isinstance(argument, errors.KafkaTimeoutError):
                    self.last = argument


# The client's own log stays here: it repeats each retry, and at debug level it quotes messages.
_failures = _ConnectionFailures()
_client_log = logging.getLogger("kafka")
_client_log.addHandler(_failures)
_client_log.setLevel(logging.WARNING)
_client_log.propagate = False


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    async def _build_transport(self, *arguments: Any, **keywords: Any) -> Any:
        transport = await super()._build_transport(*arguments, **keywords)
        transport._sock_recv = partial(_receive, transport._sock)
        return transport


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, options: KafkaOptions) -> None:
        self._options = options
        # The client would only log why there is none.
        self.token()

    def token(self) -> str:
        return tokens_for(self._options).current().value

    def extensions(self) -> dict[str, str]:
        return self._options.token_extensions


def _receive(connection: socket.socket) -> tuple[bytes, Exception | None]:
    """The client's own reads 4 KiB at a time, and drops a reply that a hang-up follows, such as a refused login."""
    chunks, failure = [], None
    try:
        while chunk := connection.recv(_RECEIVE_BYTES):
            chunks.append(chunk)
        failure = errors.KafkaConnectionError("socket disconnected")
    except BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError:
        pass
    except OSError as error:
        failure = errors.KafkaConnectionError(error)
    # A dead socket stays readable, so the next call meets the failure again.
    return b"".join(chunks), None if chunks else failure


def connect[Result](client_class: Callable[..., Result], options: KafkaOptions, **config: Any) -> Result:
    """Make a client. It tries briefly at first, so that a refused login is told at once."""
    config = {**_shared_config(options), **config}
    deadline = time.monotonic() + options.connect_timeout_seconds
    attempt_seconds = 1.0
    _failures.last = None
    while (left := deadline - time.monotonic()) > 0:
        try:
            return _construct(client_class, bootstrap_timeout_ms=1000 * min(attempt_seconds, left), **config)
        except errors.KafkaError:
            _raise_if_refused(options, _failures.last)
            attempt_seconds *= 2
        except ValueError as error:
            raise UserError(f"The Kafka client cannot work with {options.bootstrap_servers!r}: {error}") from None
    raise TransportError(
        f"Cannot reach Kafka at {options.bootstrap_servers} within {options.connect_timeout_seconds:g} s "
        f"({_failures.last or 'no answer'}). Check kafka.bootstrap_servers, and that the listener there "
        f"speaks {options.security_protocol} (kafka.security_protocol)."
    )


def _construct[Result](client_class: Callable[..., Result], **config: Any) -> Result:
    """A constructor that fails leaves its I/O thread and sockets open, so keep hold of them."""
    networks = []

    def open_network(**network_config: Any) -> Any:
        selector = NetworkSelector(**network_config)
        networks.append(KafkaNetClient(selector, _Connections(selector, **network_config)))
        return networks[-1]

    try:
        return client_class(kafka_client=open_network, **config)
    except Exception:
        for network in networks:
            network.close()
        raise


def _raise_if_refused(options: KafkaOptions, cause: BaseException | None) -> None:
    if isinstance(cause, _REFUSED_LOGIN) and options.uses_tokens:
        raise UserError(
            f"Kafka at {options.bootstrap_servers} refused the {options.sasl_mechanism} token. "
            "Check what the broker expects of one, and kafka.sasl_mechanism."
        ) from None
    if isinstance(cause, _REFUSED_LOGIN):
        raise UserError(
            f"Kafka at {options.bootstrap_servers} refused the {options.sasl_mechanism} login of "
            f"{options.sasl_username!r}. Check kafka.sasl_username, kafka.sasl_password and kafka.sasl_mechanism."
        ) from None
    if "CERTIFICATE_VERIFY_FAILED" in str(cause):
        raise UserError(
            f"The TLS certificate of Kafka at {options.bootstrap_servers} is not trusted ({cause}). "
            "Check kafka.ssl_ca_file and the host name."
        ) from None


def _shared_config(options: KafkaOptions) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in (options.bootstrap_servers or "").split(",")],
        "client_id": "labelsieve",
        "security_protocol": options.security_protocol,
        "request_timeout_ms": 1000 * REQUEST_SECONDS,
        "reconnect_backoff_max_ms": 1000,
        "metadata_max_age_ms": 10_000,
    }
    if options.security_protocol.endswith("SSL"):
        config["ssl_context"] = _tls_context(options)
    if options.uses_tokens:
        config |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": _TokenProvider(options)}
    elif options.sasl_password:
        config["sasl_mechanism"] = options.sasl_mechanism
        config["sasl_plain_username"] = options.sasl_username
        config["sasl_plain_password"] = options.sasl_password.get_secret_value()
    return config


def _tls_context(options: KafkaOptions) -> ssl.SSLContext:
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


@contextmanager
def translated_errors() -> Iterator[None]:
    """What another try cannot mend is the user's to fix. Anything else calls for a new client."""
    try:
        yield
    except (errors.AuthorizationError, errors.SaslAuthenticationFailedError) as error:
        raise UserError(ACCESS_DENIED.format(error)) from None
    except _TOO_LARGE as error:
        raise UserError(TOO_LARGE.format(error)) from None
    except (errors.InvalidTopicError, errors.InvalidSessionTimeoutError, errors.UnsupportedCodecError) as error:
        raise UserError(UNWORKABLE.format(error)) from None
    except errors.KafkaError as error:
        raise TransportError(str(error)) from None


def bounded[Result](seconds: float, call: Callable[[], Result]) -> Result:
    with translated_errors():
        return within(seconds, call)
