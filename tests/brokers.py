"""A local broker for tests, with listeners for TLS, SCRAM and a proxy beside the plain one."""

import shutil
import subprocess

from tests.waiting import eventually
from tools.broker.broker import HOST, Broker, BrokerError, free_ports

CLIENTS = ["kafka-python", "confluent-kafka"]
USER = "tester"
PASSWORD = "correct-horse-battery"


class LocalBroker(Broker):
    def __init__(self, folder):
        plain, controller, scram, mutual, self.behind_proxy, self.proxy_port = free_ports(6)
        self.scram_address, self.mutual_tls_address = f"{HOST}:{scram}", f"{HOST}:{mutual}"
        self.certificate, self.key = make_certificate(folder)
        keystore = folder / "keystore.pem"
        keystore.write_text(self.key.read_text() + self.certificate.read_text())
        public = f"PLAINTEXT://{HOST}:{plain},SASL_SSL://{self.scram_address},SSL://{self.mutual_tls_address}"
        properties = {
            "listeners": f"{public},PROXIED://{HOST}:{self.behind_proxy},CONTROLLER://{HOST}:{controller}",
            "advertised.listeners": f"{public},PROXIED://{HOST}:{self.proxy_port}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
            # It takes any unsigned token that is in date.
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
                ' unsecuredLoginStringClaim_sub="broker";'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            # Or it might fence itself after a freeze.
            "broker.session.timeout.ms": 120_000,
            "log.retention.check.interval.ms": 1000,
        }
        self._controller_listener = f"CONTROLLER://{HOST}:{controller}"
        super().__init__(folder, plain, controller, properties)

    def format(self, cluster_id):
        super().format(cluster_id, ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"])

    def revive(self):
        """Start it again after a kill, once its controller has run alone and noticed the death.

        Otherwise Kafka 4.3 first resumes as the transaction coordinator, is fenced, and drops the markers that it was
        about to write. Those transactions then stay open for ever.
        """
        alone = {
            "process.roles": "controller",
            "listeners": self._controller_listener,
            "advertised.listeners": self._controller_listener,
            "broker.session.timeout.ms": 500,
            "broker.heartbeat.interval.ms": 100,
        }
        overrides = [word for key, value in alone.items() for word in ("--override", f"{key}={value}")]
        command = [*self._java, "-Dlog4j2.level=INFO", "kafka.Kafka", self._config, *overrides]
        log = self.log.with_name("controller.log")
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as controller:
            try:
                eventually(lambda: "fenced=1" in log.read_text().partition("Fencing broker")[2])
            finally:
                controller.terminate()
        self.start()
        self.wait_until_ready()


def make_certificate(folder):
    """A self-signed certificate for the loopback address, and its key."""
    if not shutil.which("openssl"):
        raise BrokerError("The test broker needs `openssl` on the PATH for its certificate.")
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key
