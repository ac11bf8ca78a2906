"""A real Apache Kafka broker on the loopback interface, run from Maven Central's jars.

As a script it serves 127.0.0.1:19092 in the foreground, with fresh storage. Tests import it to start others.
"""

import argparse
import base64
import hashlib
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

HOST = "127.0.0.1"
POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).resolve().parents[2] / ".broker"
START_SECONDS = 180
OLDEST_VERSION = "3.6.1"
"""The oldest that labelsieve supports."""


class BrokerError(Exception):
    """The broker cannot be fetched or started."""


def fetch_jars(version: str | None = None) -> Path:
    """Return the folder of the jars that pom.xml lists, or another version's, fetching them the first time."""
    jars = CACHE / (hashlib.sha256(POM.read_bytes()).hexdigest()[:12] + (version or ""))
    for program in ["java"] if jars.exists() else ["java", "mvn"]:
        if not shutil.which(program):
            raise BrokerError(f"The broker needs Java 25 and Maven 3.10, but `{program}` is not on the PATH.")
    if not jars.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fetched = Path(scratch, "jars")
            goal = ["enforcer:enforce", "dependency:copy-dependencies"]
            goal += ["-DincludeScope=runtime", f"-DoutputDirectory={fetched}"]
            goal += [f"-Dkafka.version={version}"] if version else []
            _run(["mvn", "--quiet", "--batch-mode", "--file", str(POM), *goal])
            if not jars.exists():
                fetched.rename(jars)
    return jars


def free_ports(count: int) -> list[int]:
    """Distinct ports that the system has just offered."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(b"\x01" + uuid.uuid4().bytes[1:]).decode().rstrip("=")


class Broker:
    """One node, both broker and controller. `properties` add to or replace those of a single-node cluster."""

    def __init__(
        self,
        folder: Path,
        port: int,
        controller_port: int,
        properties: Mapping[str, object] = {},
        version: str | None = None,
    ) -> None:
        self.port = port
        self.address = f"{HOST}:{port}"
        self.log = folder / "broker.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._java = [
            "java",
            "-Xmx768m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            f"{fetch_jars(version)}/*",
        ]
        self._config = folder / "server.properties"
        single_node = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{HOST}:{controller_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{controller_port}",
            "log.dirs": (folder / "data").as_posix(),
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            # The rest only make it start and react sooner.
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "log.cleaner.backoff.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 32 * 2**20,
        }
        folder.mkdir(parents=True, exist_ok=True)
        self._config.write_text("".join(f"{key}={value}\n" for key, value in {**single_node, **properties}.items()))

    def format(self, cluster_id: str, arguments: Sequence[str] = ()) -> None:
        _run([*self._java, "kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", str(self._config), *arguments])

    def start(self) -> None:
        with self.log.open("ab") as log:
            command = [*self._java, "-Dlog4j2.level=WARN", "kafka.Kafka", str(self._config)]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(self.port):
            if self.process is None or self.process.poll() is not None or time.monotonic() > deadline:
                raise BrokerError(f"The broker did not start:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Broker:
        self.format(new_cluster_id())
        try:
            self.start()
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def _answers(port: int) -> bool:
    """Whether an ApiVersions request gets a reply: the port opens some time before the broker serves it."""
    request = struct.pack(">hhih", 18, 0, 1, -1)
    try:
        with socket.create_connection((HOST, port), timeout=2) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            return bool(connection.recv(4))
    except OSError:
        return False


def _run(command: list[str]) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise BrokerError(f"`{command[0]}` failed:\n{done.stdout[-3000:]}")


def serve(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise BrokerError(f"Cannot listen on {HOST}:{port}: {os.strerror(error.errno or 0)}.") from None
    with tempfile.TemporaryDirectory(prefix="kafka-") as folder, Broker(Path(folder), port, *free_ports(1)) as broker:
        print(f"Kafka is ready on {broker.address}. Its log is {broker.log}. Ctrl-C stops it.", flush=True)
        assert broker.process is not None
        broker.process.wait()
        raise BrokerError(f"The broker stopped:\n{broker.log.read_text()[-3000:]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=19092)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        serve(parser.parse_args().port)
    except KeyboardInterrupt:
        pass
    except BrokerError as error:
        sys.exit(str(error))
