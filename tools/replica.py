"""`labelsieve run` as a child process, for tests and benchmarks."""

import json
import os
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

LABELSIEVE = (sys.executable, "-m", "labelsieve")
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(settings: Mapping[str, object]) -> dict[str, str]:
    """Ours, with these settings and no others. Keys are like `kafka__bootstrap_servers`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LABELSIEVE_")}
    ours = {f"LABELSIEVE_{key.upper()}": str(value) for key, value in {"http__port": 0, **settings}.items()}
    return inherited | ours


def spawn(arguments: Sequence[str], variables: Mapping[str, str], log: Path) -> subprocess.Popen[bytes]:
    with log.open("ab") as output:
        return subprocess.Popen([*LABELSIEVE, *arguments], env=variables, stdout=output, stderr=output)


Launch = Callable[[Sequence[str], Mapping[str, str], Path], subprocess.Popen[bytes]]


class Replica:
    def __init__(self, settings: Mapping[str, object], log: Path, *options: str, launch: Launch = spawn) -> None:
        self.log = log
        self._port: int | None = None
        log.write_text("")
        self.process = launch(["run", *options], environment(settings), log)

    def ready(self) -> bool:
        return self._get("/readyz") is not None

    def metrics(self) -> dict[str, float]:
        """Samples by name, with any label values appended: `labelsieve_requests_total/quiz`. Empty if it is down."""
        families = text_string_to_metric_families(self._get("/metrics") or "")
        samples = (sample for family in families for sample in family.samples)
        return {"/".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}

    def is_learner(self) -> bool:
        return self.metrics().get("labelsieve_is_learner") == 1

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(120)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Replica:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _get(self, path: str) -> str | None:
        if self._port is None:
            starts = [line for line in self.log.read_text().splitlines() if "http_port" in line and line.endswith("}")]
            if not starts:
                return None
            self._port = json.loads(starts[0])["http_port"]
        try:
            with _direct.open(f"http://127.0.0.1:{self._port}{path}", timeout=5) as response:
                return str(response.read().decode())
        except OSError:
            return None


def total(metrics: Mapping[str, float], name: str) -> int:
    """The sum of a counter over its labels."""
    return int(sum(value for key, value in metrics.items() if key.partition("/")[0] == f"labelsieve_{name}"))
