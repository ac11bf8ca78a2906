"""The bridge against an imitation, or with `make test-label-studio` against a real Label Studio."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import count
from xml.etree.ElementTree import fromstring

import msgspec
import pytest

from labelsieve.service.labelling.bridging import UnavailableError
from labelsieve.service.labelling.label_studio import bridge
from labelsieve.service.labelling.label_studio import client as label_studio
from labelsieve.service.labelling.label_studio.client import LabelStudio
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Topic, TransportError
from tests.logs import bodies, contents
from tests.service.labelling.label_studios import COLLEAGUE, USER, imitated_studio, real_studio
from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports
from tools.replica import LABELSIEVE, environment

CLASSES = ["ham", "spam", "<script>alert(1)</script>", "=1+1"]


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    executable = os.environ.get("TEST_LABEL_STUDIO")
    with real_studio(executable, tmp_path_factory.mktemp("studio")) if executable else imitated_studio() as running:
        yield running


class Site:
    """A log with requests in it, and a project of its own."""

    def __init__(self, stack, studio, **settings):
        self.settings = Settings(**{"labels": {"classes": CLASSES}, **settings})
        self.studio, self.client = studio, stack.enter_context(closing(LabelStudio(studio.url, studio.token)))
        self.log = stack.enter_context(open_transport(self.settings))
        self.log.create_topics([Topic(bridge.state_topic(self.settings), compacted=True)])
        self.project = bridge.open_project(self.settings, self.log, self.client, None)
        self.now = 0.0

    def send(self, topic, *messages):
        self.log.append([Message(self.settings.topic(topic), None, json.dumps(each).encode()) for each in messages])

    def request(self, *ids):
        self.send(
            "requests", *({"id": each, "kind": "quiz", "event": {"user": {"says": f"hi {each}"}}} for each in ids)
        )

    def bridge(self):
        return closing(
            bridge.Bridge(self.settings, self.log, self.client, self.project, threading.Event(), lambda: self.now)
        )

    def run_once(self):
        with self.bridge() as running:
            running.step()

    def task(self, identifier):
        (task,) = [each for each in self.studio.tasks(self.project) if each["data"].get("request_id") == identifier]
        return task

    def task_ids(self):
        return sorted(task["data"]["request_id"] for task in self.studio.tasks(self.project))

    def choose(self, identifier, name):
        return self.studio.annotate(self.task(identifier), choice(name))

    def labels(self):
        return [(each["id"], each["label"]) for each in bodies(self.log, self.settings.topic("labels"))]


def choice(name):
    return [{"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [name]}}]


@pytest.fixture
def make_site(studio, name, tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: Site(stack, studio, **{"name": name, "data_dir": tmp_path, **settings})


@pytest.fixture
def site(make_site):
    return make_site()


def test_open_requests_become_tasks_that_give_nothing_away(site):
    site.request("a", "answered")
    site.send("labels", {"id": "answered", "label": "ham"})
    site.run_once()
    site.run_once()
    assert site.task_ids() == ["a"]
    task = site.task("a")
    assert task["data"]["text"] == "user.says: hi a"
    assert not task["predictions"]
    assert "quiz" not in json.dumps(task["data"])
    form = fromstring(site.studio.call("GET", f"/api/projects/{site.project.id}/")["label_config"])
    assert [each.get("value") for each in form.iter("Choice")] == CLASSES
    assert bridge.open_project(site.settings, site.log, site.client, None) == site.project


def test_answers_edits_deletions_and_skips_each_give_one_label(site):
    site.request("a", "b", "c", "d")
    seen = []
    with site.bridge() as running:

        def news():
            running.step()
            running.step()
            fresh = site.labels()[len(seen) :]
            seen.extend(fresh)
            return fresh

        assert news() == []
        first = site.choose("a", "=1+1")
        assert news() == [("a", "=1+1")]
        site.studio.call("PATCH", f"/api/annotations/{first['id']}/", {"result": choice("spam")})
        assert news() == [("a", "spam")]
        second = site.choose("a", CLASSES[2])
        assert news() == [("a", CLASSES[2])]
        site.studio.annotate(site.task("a"), [], skip=True)
        assert news() == []
        site.studio.call("DELETE", f"/api/annotations/{second['id']}/")
        assert news() == [("a", "spam")]
        site.studio.call("DELETE", f"/api/annotations/{first['id']}/")
        assert news() == [("a", None)]
        site.studio.annotate(site.task("b"), choice("ham"), skip=True)
        assert news() == [("b", None)]
        site.choose("b", "ham")
        assert news() == [("b", "ham")]

        # Neither a skip nor a deleted task takes back a label that was paid for.
        site.send("labels", {"id": "c", "label": "spam"})
        site.studio.annotate(site.task("c"), [], skip=True)
        assert news() == [("c", "spam")]
        for identifier in "bd":
            site.studio.call("DELETE", f"/api/tasks/{site.task(identifier)['id']}/")
        site.now += 3600
        assert news() == [("d", None)]
    site.run_once()
    assert (site.labels(), site.task_ids()) == (seen, ["a", "c"])


def test_a_task_that_is_back_in_the_queue_is_an_open_request_again(site):
    site.request("a")
    site.run_once()
    annotation = site.choose("a", "ham")
    with closing(OpenRequests(site.settings, site.log)) as requests:
        site.run_once()
        requests.refresh()
        assert not requests.open
        site.studio.call("DELETE", f"/api/annotations/{annotation['id']}/")
        site.run_once()
        requests.refresh()
        assert (list(requests.open), site.task_ids()) == (["a"], ["a"])


@pytest.mark.parametrize("applied", [False, True])
def test_a_crash_at_any_write_loses_and_doubles_nothing(site, monkeypatch, applied):
    """The crash comes just before, or just after, each commit and each import in turn."""
    writes_left = [-1]

    def fatal(write):
        def call(*arguments):
            writes_left[0] -= 1
            if writes_left[0] or applied:
                write(*arguments)
            if not writes_left[0]:
                raise TransportError("crashed")

        return call

    writer = type(probe := site.log.writer("probe"))
    probe.close()
    monkeypatch.setattr(writer, "commit", fatal(writer.commit))
    monkeypatch.setattr(LabelStudio, "import_tasks", fatal(LabelStudio.import_tasks))
    site.request("r0")
    site.run_once()
    for number in count(1):
        site.choose(f"r{number - 1}", "spam")
        site.request(f"r{number}")
        writes_left[0] = number
        try:
            site.run_once()
            break
        except TransportError:
            site.run_once()
            site.now += bridge.IMPORT_GRACE_SECONDS + 1
            site.run_once()
    assert number == 5
    assert site.task_ids() == [f"r{each}" for each in range(number + 1)]
    assert site.labels() == [(f"r{each}", "spam") for each in range(number)]


def test_an_import_that_lands_after_its_timeout_is_not_repeated(site, monkeypatch):
    delayed = []

    def time_out(*arguments):
        delayed.append(arguments)
        raise UnavailableError("timed out")

    site.request("a")
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):  # noqa: PT012
        patch.setattr(LabelStudio, "import_tasks", time_out)
        site.run_once()
    site.run_once()
    LabelStudio.import_tasks(*delayed[0])
    site.now += bridge.IMPORT_GRACE_SECONDS + 1
    site.run_once()
    assert site.task_ids() == ["a"]


def test_the_bridge_waits_out_an_outage_of_either_side(site, monkeypatch):
    failures, stop, tasks = [UnavailableError("down"), TransportError("down")], threading.Event(), LabelStudio.tasks

    def failing(*arguments):
        if failures:
            raise failures.pop()
        return tasks(*arguments)

    site.request("a")
    site.run_once()
    site.choose("a", "ham")
    monkeypatch.setattr(LabelStudio, "tasks", failing)
    arguments = site.settings, site.log, site.client, site.project
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(bridge.run_bridge, *arguments, 0.05, stop)
        try:
            eventually(lambda: site.labels() or running.done())
            with pytest.raises(UserError, match="Another bridge is already running"):
                bridge.run_bridge(*arguments, None, stop)
        finally:
            stop.set()
    assert (running.result(), failures, site.labels()) == (None, [], [("a", "ham")])


def test_every_page_is_read_and_the_tasks_of_others_are_left_alone(site, monkeypatch):
    monkeypatch.setattr(label_studio, "_PAGE", 2)
    site.client.import_tasks(site.project, [{"text": "x", "request_id": "theirs", "stream": "another"}])
    site.request(*"abcde")
    site.run_once()
    for identifier in ("theirs", "a", "e"):
        site.choose(identifier, "ham")
    site.run_once()
    assert site.labels() == [("a", "ham"), ("e", "ham")]


def test_a_poll_asks_only_for_what_has_changed(site):
    site.request("a", "b")
    site.run_once()
    since = datetime.now(UTC)
    site.choose("b", "ham")
    assert [task.data["request_id"] for task in site.client.tasks(site.project, since)] == ["b"]


def test_an_expired_access_token_is_renewed(site):
    site.request("a")
    site.studio.expire_access_tokens()
    site.run_once()
    assert site.task_ids() == ["a"]


def test_regression_takes_a_number(make_site):
    site = make_site(task="regression", labels={})
    site.request("a")
    site.run_once()
    result = [{"from_name": "label", "to_name": "text", "type": "number", "value": {"number": 0}}]
    site.studio.annotate(site.task("a"), result)
    site.run_once()
    assert site.labels() == [("a", 0)]


@pytest.mark.parametrize(
    ("value", "label"),
    [
        ({"taxonomy": [["spam"]]}, "spam"),
        ({"taxonomy": [["spam", "prize"]]}, "spam / prize"),
        ({"taxonomy": [["ham"], ["spam"]]}, ["ham", "spam"]),
        ({"datetime": "2024-05-01"}, {"datetime": "2024-05-01"}),
    ],
)
def test_no_answer_passes_for_a_skip(site, value, label):
    site.request("a")
    site.run_once()
    site.studio.annotate(
        site.task("a"), [{"from_name": "kind", "to_name": "text", "type": next(iter(value)), "value": value}]
    )
    site.run_once()
    assert site.labels() == [("a", label)]


def test_a_nul_character_reaches_no_task_and_its_request_is_answered(site):
    site.request("a\0b")
    site.run_once()
    (task,) = site.studio.tasks(site.project)
    assert "\\u0000" not in json.dumps(task["data"])
    site.studio.annotate(task, choice("spam"))
    site.run_once()
    assert site.labels() == [("a\0b", "spam")]


def test_a_legacy_token_works_and_mistakes_name_their_cause(site, make_site):
    assert LabelStudio(site.studio.url, site.studio.legacy_token).project(site.project.id) == site.project
    for token in ("wrong.personal.token", "wrong-legacy-token"):
        with pytest.raises(UserError, match="wrong, revoked or expired") as caught:
            LabelStudio(site.studio.url, token).project(site.project.id)
        assert token not in str(caught.value)
    with pytest.raises(UserError, match=r"404 .* the project's number"):
        site.client.project(10**6)
    with pytest.raises(UnavailableError, match="Connection refused"):
        LabelStudio(f"http://{HOST}:{free_ports(1)[0]}", "token").project(1)
    with pytest.raises(UserError, match="without credentials"):
        LabelStudio(f"http://me:secret@{HOST}", "token")
    with pytest.raises(UserError, match="needs the classes"):
        make_site(name="unnamed-classes", labels={})


@pytest.mark.parametrize("transport", ["embedded", pytest.param("kafka", marks=pytest.mark.long)])
def test_the_command_goes_on_after_a_kill(make_site, request, transport):
    servers = request.getfixturevalue("bootstrap_servers") if transport == "kafka" else ""
    site = make_site(kafka={"bootstrap_servers": servers or None})
    settings = {"name": site.settings.name, "data_dir": site.settings.data_dir, "kafka__bootstrap_servers": servers}
    command = [*LABELSIEVE, "bridge", "label-studio", "--url", site.studio.url, "--interval", "0.2"]
    options = {"env": environment(settings) | {"LABEL_STUDIO_API_KEY": site.studio.token}, "stderr": subprocess.PIPE}
    for identifier, signal in (("a", "kill"), ("b", "terminate")):
        site.request(identifier)
        with subprocess.Popen(command, **options) as process:
            try:
                eventually(lambda: identifier in site.task_ids())  # noqa: B023
                site.choose(identifier, "spam")
                eventually(lambda: (identifier, "spam") in site.labels())  # noqa: B023
            finally:
                getattr(process, signal)()
            log = process.stderr.read().decode()
    assert (process.returncode, site.labels(), site.task_ids()) == (0, [("a", "spam"), ("b", "spam")], ["a", "b"])
    assert "bridging" in log
    assert site.studio.token not in log
    assert "hi b" not in log


def votes(site):
    return [
        (each["id"], each.get("labeller"), each["label"]) for each in bodies(site.log, site.settings.topic("labels"))
    ]


def test_each_annotator_is_a_labeller_who_changes_only_their_own_answer(site):
    site.request("a")
    site.run_once()
    first = site.choose("a", "ham")
    site.studio.annotate(site.task("a"), choice("spam"), by_colleague=True)
    site.run_once()
    site.studio.call("DELETE", f"/api/annotations/{first['id']}/")
    site.run_once()
    assert votes(site) == [("a", USER, "ham"), ("a", COLLEAGUE, "spam"), ("a", USER, None)]


@pytest.mark.parametrize("by_colleague", [True, False])
def test_a_second_opinion_is_a_task_of_its_own_and_is_given_up_if_the_same_person_takes_it(site, by_colleague):
    site.request("a")
    site.run_once()
    site.choose("a", "ham")
    site.send("requests", {"id": "a", "kind": "learn", "event": {"n": 1}, "round": 2, "answered_by": [USER]})
    site.run_once()
    (again,) = [task for task in site.studio.tasks(site.project) if not task["annotations"]]
    assert USER in again["data"]["text"]
    site.studio.annotate(again, choice("spam"), by_colleague=by_colleague)
    for _ in range(3):
        site.run_once()
    expected = [("a", COLLEAGUE, "spam")] if by_colleague else [("a", USER, "spam"), ("a", "Label Studio", None)]
    assert (votes(site)[1:], site.task_ids()) == (expected, ["a", "a"])
    with closing(OpenRequests(site.settings, site.log)) as requests:
        requests.refresh()
        assert not requests.open


def test_a_label_that_the_first_release_sent_stands_until_its_task_changes(site):
    site.request("a")
    site.run_once()
    topic, annotation = bridge.state_topic(site.settings), site.choose("a", "ham")
    (key,) = {record.key for record in contents(site.log, topic) if b"/task/" in record.key}
    old = msgspec.msgpack.encode({"request_id": "a", "label": "ham"})
    site.log.append([Message(topic, key, old), Message(topic, b"format", b"1")])
    site.run_once()
    site.run_once()
    assert votes(site) == []
    site.studio.call("PATCH", f"/api/annotations/{annotation['id']}/", {"result": choice("spam")})
    site.run_once()
    site.run_once()
    assert votes(site) == [("a", USER, "spam"), ("a", None, None)]
