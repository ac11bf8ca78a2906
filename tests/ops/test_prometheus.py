"""A real Prometheus scrapes a running daemon, and answers the dashboard's and the alerts' queries."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
import urllib3
import yaml

from labelsieve.ops.http import serve
from labelsieve.ops.metrics import metric_families
from labelsieve.ops.status import Status
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.labelling.open_requests import OpenRequests, label_message
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from tests.logs import bodies
from tests.ops.test_deployment import DEPLOY
from tests.programs import program
from tests.service.world import World, two_blobs
from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports

ALERTS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
NAMES = {"up": '<script>"\\', "down": "=1+1"}
LABELLERS = "ana", '"} <b>\\'


def promtool(*arguments, text=None):
    done = subprocess.run([program("promtool"), *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_every_alert_passes_its_unit_test():
    cases = Path(__file__).with_name("alerts_test.yml")
    assert "SUCCESS" in promtool("test", "rules", cases)
    tests = [each for test in yaml.safe_load(cases.read_text())["tests"] for each in test["alert_rule_test"]]
    assert {each["alertname"] for each in tests if each.get("exp_alerts")} == {rule["alert"] for rule in ALERTS}


class Watched:
    def __init__(self, stack, folder):
        executable = program("prometheus")
        model = {"members": ["plain", "smooth"]}
        aims = {"decisions": {"max_error": 0.4, "costs": {NAMES["up"]: 2}}, "baseline": {"field": "old"}}
        aims["machine"] = {"budget": "5%"}
        self.settings = Settings(budget="10%", quiz_share=0.5, data_dir=folder, model=model, **aims)
        self.log = stack.enter_context(open_transport(self.settings))
        self.requests = stack.enter_context(closing(OpenRequests(self.settings, self.log)))
        self.daemon = Daemon(self.settings)
        self.port = stack.enter_context(serve(HOST, 0, self.daemon.status))
        stack.enter_context(ThreadPoolExecutor(1)).submit(self.daemon.run)
        stack.callback(self.daemon.stop)

        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"{HOST}:{self.port}"]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.address = f"{HOST}:{free_ports(1)[0]}"
        command = [executable, f"--web.listen-address={self.address}", "--config.file=prometheus.yml"]
        server = subprocess.Popen([*command, "--storage.tsdb.path=tsdb"], cwd=folder, stderr=subprocess.DEVNULL)
        stack.callback(stack.enter_context(server).kill)
        self._rounds = count()

    def traffic(self):
        """Some events, one of them bad, and answers to all requests but the oldest."""
        name = LABELLERS[(number := next(self._rounds)) % 2]
        events = two_blobs(50, number, noise=0.3, prefix=f"{number}-")
        events = [json.dumps(each | {"old": NAMES["up" if each["a"] > 0 else "down"]}).encode() for each in events]
        self.requests.refresh()
        waiting = [request for request in self.requests.open.values() if request.kind == "learn"][:1]
        answers = [
            self.requests.answer(
                request.id, NAMES[json.loads(bytes(request.event))["label"]], False, name, request.round
            )
            for request in self.requests.open_for(name)
            if request not in waiting
        ]
        for request in bodies(self.log, self.settings.topic("machine-requests")):
            label = NAMES[request["event"]["label"]]
            answers.append(label_message(self.settings, request["id"], label, {"source": "machine"}))
        self.log.append([*(Message(self.settings.topic("events"), None, each) for each in [*events, b"["]), *answers])
        eventually(self.daemon.caught_up)

    def ask(self, path, **fields):
        with suppress(urllib3.exceptions.HTTPError):
            response = urllib3.request("GET", f"http://{self.address}/api/v1/{path}", fields=fields, retries=False)
            if response.status != 503:
                assert response.status == 200, response.data
                return response.json()["data"]
        return None

    def query(self, expression):
        expression = expression.replace("$job", "labelsieve").replace("$__rate_interval", "1m")
        found = self.ask("query", query=expression) or {"result": []}
        return [each for each in found["result"] if each["value"][1] != "NaN"]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with ExitStack() as stack:
        yield Watched(stack, tmp_path_factory.mktemp("watched"))


def test_every_query_of_the_dashboard_and_every_selector_of_the_alerts_finds_data(watched):
    panels = [target["expr"] for panel in PANELS for target in panel.get("targets", [])]
    selectors = [each for rule in ALERTS for each in re.findall(r"labelsieve_\w+(?:\{.*?\})?", rule["expr"])]
    # This daemon classifies, and so small a pool need not eliminate a member.
    rare = {each for each in [*panels, *selectors] if "eliminations" in each or "regression" in each}
    empty = {*panels, *selectors} - rare
    with suppress(AssertionError):
        eventually(lambda: watched.traffic() or empty.difference_update([*filter(watched.query, empty)]) or not empty)
    assert empty == set()
    for expression in [*rare, *(rule["expr"] for rule in ALERTS)]:
        watched.query(expression)

    # On a busy machine a scrape can time out, and until the next one the daemon counts as down and has no series.
    def classes():
        return {each["metric"]["class"] for each in watched.query("labelsieve_class_labels")}

    def alerts_are_right():
        watched.traffic()
        (group,) = watched.ask("rules")["groups"]
        states = {rule["name"]: rule["state"] for rule in group["rules"]}
        seen = [states[f"Labelsieve{name}"] for name in ("Rejections", "NoLearner", "Down")]
        return seen == ["pending", "inactive", "inactive"] and {rule["health"] for rule in group["rules"]} == {"ok"}

    eventually(lambda: classes() == set(NAMES.values()))
    eventually(alerts_are_right)
    assert (
        promtool("check", "metrics", text=urllib3.request("GET", f"http://{HOST}:{watched.port}/metrics").data.decode())
        == ""
    )


def test_the_manual_has_every_metric_and_alert_and_the_queries_use_no_other():
    world = World()
    world.run(two_blobs(100))
    status = Status(True, True, world.scorer.status(), replace(world.learner.status(), depth=1))
    names = {each.name + "_total" * (each.type == "counter") for each in metric_families(status)}
    manual = (DEPLOY.parent.parent / "docs/reference/metrics.md").read_text()
    assert {f"labelsieve_{name}" for name in re.findall(r"^\| `([a-z_]+)`", manual, re.MULTILINE)} == names
    assert re.findall(r"^\| `(Labelsieve\w+)`", manual, re.MULTILINE) == [rule["alert"] for rule in ALERTS]
    assert set(re.findall(r"labelsieve_\w+", json.dumps([ALERTS, PANELS]).replace("_bucket", ""))) <= names
