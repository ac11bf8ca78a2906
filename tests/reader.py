"""A reader of the manual, who types its commands into a shell, waits for the daemon and answers its requests."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

from labelsieve.service.daemon.lag import measure_backlog
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports

ROOT = Path(__file__).parents[1]


class Reader:
    def __init__(self, folder, stack, label_of, **variables):
        self._folder, self._stack, self._label_of = folder, stack, label_of
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._variables = os.environ | variables | {"PATH": path}
        self._settings = Settings(
            name=variables.get("LABELSIEVE_NAME", "labelsieve"), data_dir=folder / "labelsieve-data"
        )
        self.daemons, self.answers = [], 0

    def follow(self, block, lines=True):
        for line in filter(None, (each.partition("#")[0].strip() for each in block.splitlines())) if lines else [block]:
            if line.startswith("export "):
                name, value = line.removeprefix("export ").split("=", 1)
                self._variables[name] = self._shell(f"printf %s {value}")
            elif line.startswith("make "):
                self._make(line)
            elif "labelsieve run" in line:
                self._start(line.removesuffix("&"))
            elif line == "labelsieve label":
                self._shell(line, self._typed_answers())
                eventually(self._caught_up)
                time.sleep(2)  # Nobody types as fast as this. Models are published half a second apart.
            else:
                self._shell(line)
            if self.daemons:
                eventually(self._caught_up)

    def _shell(self, line, typed=""):
        options = {"cwd": self._folder, "env": self._variables, "capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(["bash", "-c", line], input=typed, **options)
        assert done.returncode == 0, (line, done.stderr)
        return done.stdout

    def _make(self, line):
        """The target's last command, in this environment. `make test` is what is running."""
        command = self._shell(f"{line} --dry-run --silent --directory {ROOT}").splitlines()[-1]
        self._shell(command.removeprefix(".venv/bin/") + " --version" * (line == "make test"))

    def _start(self, line):
        (port,) = free_ports(1)
        variables = self._variables | {"LABELSIEVE_HTTP__PORT": str(port)}
        self.daemons.append(port)
        daemon = subprocess.Popen(["bash", "-c", f"exec env {line}"], cwd=self._folder, env=variables)
        self._stack.callback(_stop, daemon)
        eventually(lambda: daemon.poll() is not None or _get(port, "/readyz"))
        assert daemon.poll() is None, line

    def _caught_up(self):
        with open_transport(self._settings) as log:
            idle = measure_backlog(self._settings, log, ["scorer", "learner"]).empty
        versions = re.findall(r"^labelsieve_(?:scorer_)?model_version (.*)", _get(self.daemons[0], "/metrics"), re.M)
        return idle and len(set(versions)) == 1

    def _typed_answers(self):
        with open_transport(self._settings) as log, closing(OpenRequests(self._settings, log)) as requests:
            requests.refresh()
        known, lines = (
            set(self._variables.get("LABELSIEVE_LABELS__CLASSES", "").split('"')) | {*requests.classes.names},
            [],
        )
        for request in requests.open.values():
            label = self._label_of(json.loads(bytes(request.event)))
            lines += [label] if label in known else [label, "y"]
            known.add(label)
        self.answers += len(requests.open)
        return "\n".join([*lines, "/quit"])


def _get(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"http://{HOST}:{port}{path}", timeout=5) as reply:
        return reply.read().decode()
    return ""


def _stop(daemon):
    daemon.terminate()
    assert daemon.wait(60) == 0
