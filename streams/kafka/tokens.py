"""Bearer tokens for both Kafka clients: from an OAuth 2 server, or signed for Amazon MSK."""

import time
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import quote_plus

import msgspec
import urllib3

from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.transport import TransportError

_TIMEOUT_SECONDS = 5


class Token(NamedTuple):
    value: str
    expires_at: float


class _Granted(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class Tokens:
    """Uses each token for the first half of its life."""

    def __init__(self, options: KafkaOptions) -> None:
        self._options = options
        self._token: Token | None = None
        self._renew_at = 0.0

    def current(self) -> Token:
        if self._token is None or time.time() >= self._renew_at:
            self._token = self._signed() if self._options.sasl_mechanism == "AWS_MSK_IAM" else self._granted()
            self._renew_at = (time.time() + self._token.expires_at) / 2
        return self._token

    def _granted(self) -> Token:
        options, url = self._options, str(self._options.sasl_oauth_token_url)
        assert options.sasl_username
        assert options.sasl_password
        login = f"{quote_plus(options.sasl_username)}:{quote_plus(options.sasl_password.get_secret_value())}"
        scope = {"scope": options.sasl_oauth_scope} if options.sasl_oauth_scope else {}
        try:
            with urllib3.PoolManager(timeout=_TIMEOUT_SECONDS, retries=False) as http:
                response = http.request_encode_body(
                    "POST",
                    url,
                    fields={"grant_type": "client_credentials", **scope},
                    headers=urllib3.make_headers(basic_auth=login),
                    encode_multipart=False,
                )
        except urllib3.exceptions.HTTPError as error:
            raise TransportError(f"The token server at {url} does not answer: {error}") from None
        if response.status == 429 or response.status >= 500:
            raise TransportError(f"The token server at {url} gave HTTP {response.status}.")
        try:
            granted = msgspec.json.decode(response.data, type=_Granted, strict=False)
        except ValueError:
            raise UserError(
                f"{url} gave HTTP {response.status} and no token. "
                "Check kafka.sasl_oauth_token_url, kafka.sasl_username, kafka.sasl_password and kafka.sasl_oauth_scope."
            ) from None
        return Token(granted.access_token, time.time() + granted.expires_in)

    def _signed(self) -> Token:
        if not find_spec("aws_msk_iam_sasl_signer"):
            raise UserError("AWS_MSK_IAM needs the extra: pip install 'labelsieve[msk]'")
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

        try:
            value, expires_ms = MSKAuthTokenProvider.generate_auth_token(self._options.aws_region)
        except Exception as error:  # The signer and botocore have no common one.
            raise TransportError(
                f"Cannot sign in to MSK ({type(error).__name__}). Check the AWS credentials."
            ) from None
        return Token(value, expires_ms / 1000)


@cache
def tokens_for(options: KafkaOptions) -> Tokens:
    return Tokens(options)
