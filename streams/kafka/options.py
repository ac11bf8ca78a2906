"""The [kafka] table of the settings."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from labelsieve.section import Section


class KafkaOptions(Section):
    """How to reach the brokers, and what to create there."""

    bootstrap_servers: str | None = None
    """Comma-separated host:port pairs. Unset: the embedded log in the data directory."""
    client: Literal["auto", "kafka-python", "confluent-kafka"] = "auto"
    """The client library. `auto` is confluent-kafka, which costs far less CPU, if `labelsieve[confluent]` is there."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """As in every Kafka client."""
    ssl_ca_file: Path | None = None
    """The PEM certificates that may sign the broker's. Unset: those of the system."""
    ssl_certificate_file: Path | None = None
    """This client's PEM certificate, for brokers that ask for one."""
    ssl_key_file: Path | None = None
    """The key of that certificate, unless it is in the same file."""
    ssl_key_password: SecretStr | None = None
    """The password of that key."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "SCRAM-SHA-512"
    """Used with the two SASL protocols."""
    sasl_username: str | None = None
    """Needed with the two SASL protocols, except for AWS_MSK_IAM. With OAUTHBEARER it is the client's id."""
    sasl_password: SecretStr | None = None
    """Its password, or the client's secret. Never logged."""
    sasl_oauth_token_url: str | None = Field(default=None, pattern=r"^https?://[^@]+$")
    """For OAUTHBEARER: where tokens are granted for the client's credentials."""
    sasl_oauth_scope: str | None = None
    """The scope to ask for there."""
    sasl_oauth_extensions: str = Field(default="", pattern=r"^([A-Za-z]+=[!-+\--~]+(,[A-Za-z]+=[!-+\--~]+)*)?$")
    """SASL extensions, such as Confluent Cloud's `logicalCluster=lkc-1,identityPoolId=pool-2`."""
    aws_region: str | None = None
    """For AWS_MSK_IAM: the cluster's region. Credentials are found as by every AWS tool."""
    partitions: int = Field(default=6, ge=1)
    """Partitions of the events and predictions topics when labelsieve creates them: the most scorers that can work."""
    replication_factor: int | None = Field(default=None, ge=1)
    """Replicas of the topics that labelsieve creates. Unset: 3, or every broker of a smaller cluster."""
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"
    """The codec of what labelsieve writes. It reads all of them."""
    connect_timeout_seconds: float = Field(default=15, gt=0)
    """How long a command waits for the brokers when it starts. A running daemon waits for them without limit."""
    session_timeout_seconds: float = Field(default=10, ge=1)
    """How long a replica may be silent before its partitions, and the learner's role, go to another."""
    transaction_timeout_seconds: float = Field(default=10, ge=1)
    """How long a scorer's commit may take, and a dead one may hold up readers. The learner gets six times this."""
    max_poll_interval_seconds: float = Field(default=300, ge=1)
    """How long a scorer may take over one batch before its partitions go to another."""
    reset_lost_positions: bool = False
    """When retention or a deletion has taken a read position away: go on from the oldest record. False: stop."""

    @property
    def uses_tokens(self) -> bool:
        return self.security_protocol.startswith("SASL") and self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def token_extensions(self) -> dict[str, str]:
        return dict(each.split("=", 1) for each in self.sasl_oauth_extensions.split(",") if each)

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        uses_sasl = self.security_protocol.startswith("SASL")
        if self.sasl_mechanism == "AWS_MSK_IAM":
            if self.security_protocol != "SASL_SSL" or not self.aws_region:
                raise ValueError("sasl_mechanism AWS_MSK_IAM needs security_protocol SASL_SSL and aws_region")
        elif uses_sasl and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"security_protocol {self.security_protocol} needs sasl_username and sasl_password")
        if (self.sasl_mechanism == "OAUTHBEARER") != bool(self.sasl_oauth_token_url):
            raise ValueError("sasl_mechanism OAUTHBEARER and sasl_oauth_token_url need each other")
        if not uses_sasl and (self.sasl_username or self.sasl_password):
            raise ValueError("sasl_username and sasl_password need security_protocol SASL_SSL or SASL_PLAINTEXT")
        if not self.security_protocol.endswith("SSL") and (self.ssl_ca_file or self.ssl_certificate_file):
            raise ValueError("the ssl_ settings need security_protocol SSL or SASL_SSL")
        if self.ssl_key_file and not self.ssl_certificate_file:
            raise ValueError("ssl_key_file needs ssl_certificate_file")
        return self
