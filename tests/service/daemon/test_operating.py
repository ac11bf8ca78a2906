"""Starting, reloading and stopping a daemon, and what it keeps."""

import json
import signal
import threading
import time
from contextlib import closing

import pytest

from labelsieve.service.daemon import threads as daemon_module
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.engine.learner import Learner
from labelsieve.service.jobs.check import findings
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from tests.logs import bodies
from tests.service.daemon.test_daemon import running, send, send_events, work_off
from tests.service.world import World, two_blobs
from tests.waiting import eventually
from tools.replica import Replica


@pytest.fixture(params=["embedded", "kafka"])
def place(request, tmp_path, name):
    servers = request.getfixturevalue("bootstrap_servers") if request.param == "kafka" else None
    return {"name": name, "data_dir": tmp_path, "kafka": {"bootstrap_servers": servers, "partitions": 2}}


def append(log, topic, messages):
    log.append([Message(topic, None, json.dumps(each).encode()) for each in messages])


def test_at_the_first_start_waiting_labels_are_learned_before_events_are_scored(place):
    settings, events = Settings(**place), two_blobs(1200)
    with open_transport(settings) as log:
        append(log, settings.topic("events"), events[200:])
        append(log, settings.topic("labels"), ({"id": e["id"], "label": e["label"], "event": e} for e in events[:200]))
        Daemon(settings).run(exit_when_idle=0)
        predictions = {each["id"]: each["prediction"] for each in bodies(log, settings.topic("predictions"))}
    assert sum(predictions[each["id"]] == each["label"] for each in events[200:]) > 900


def test_only_the_first_start_passes_over_earlier_events(place):
    settings, events = Settings(**place, events={"start": "latest"}), two_blobs(30)
    with open_transport(settings) as log:
        for part in events[:20], events[20:]:
            append(log, settings.topic("events"), part)
            Daemon(settings, "scorer").run(exit_when_idle=0)
        predicted = {each["id"] for each in bodies(log, settings.topic("predictions"))}
    assert predicted == {each["id"] for each in events[20:]}


def test_a_second_deployment_of_the_same_name_is_refused(bootstrap_servers, client, name):
    ours = {"name": name, "kafka": {"bootstrap_servers": bootstrap_servers, "client": client}, "http": {"port": 0}}
    other = Settings(**ours, topics={"predictions": f"{name}.elsewhere"})
    with running(Settings(**ours), "scorer"):
        with pytest.raises(UserError, match="Another deployment"):
            Daemon(other).run()
        for settings, fixes in (other, 1), (Settings(**ours), 0):
            assert sum(each.level == "FIX" for each in findings(settings)) == fixes


def test_sighup_reloads_the_budget_and_survives_a_wrong_file(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text('budget = "10%"')
    with Replica({"data_dir": tmp_path / "data"}, tmp_path / "log", "--config", str(config)) as daemon:
        eventually(daemon.ready)
        for text, said in (
            ('budget = "plenty"', "keeping the present"),
            ('budget = "10/day"\nseed = 4', "with a restart"),
        ):
            config.write_text(text)
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda said=said: said in daemon.log.read_text())
        eventually(lambda: any("info" in key and "10/day" in key for key in daemon.metrics()))
        assert daemon.stop() == 0


def test_a_stop_does_not_wait_for_a_long_fit_and_loses_no_label(tmp_path, monkeypatch):
    settings, fitting, done, process = (
        Settings(data_dir=tmp_path),
        threading.Event(),
        threading.Event(),
        Learner.process,
    )

    def endless(self, records, now):
        if records:
            fitting.set()
            done.wait()
            raise UserError("the process has ended")
        return process(self, records, now)

    monkeypatch.setattr(daemon_module, "_STOP_SECONDS", 0.2)
    monkeypatch.setattr(Learner, "process", endless)
    with open_transport(settings) as log:
        with running(settings, "learner") as daemon:
            send(log, "labels", [{"id": "own", "label": "a", "event": {"x": 1}}])
            fitting.wait()
        assert daemon.abandoned
        done.set()
        monkeypatch.undo()
        assert work_off(settings, log).label_counts == {"a": 1}


@pytest.mark.parametrize(
    ("days", "later", "dropped"), [(None, 8, True), (None, 6, False), (-1, 99, False), (1, 2, True)]
)
def test_the_embedded_log_drops_read_events_and_old_predictions_only(tmp_path, monkeypatch, days, later, dropped):
    settings, then = Settings(data_dir=tmp_path, retention_days=days), time.time() + 86_400 * later
    with open_transport(settings) as log:
        send_events(log, range(50))
        send(log, "labels", [{"id": "e1", "label": "a"}])
        work_off(settings, log)
        send_events(log, range(50, 57))
        monkeypatch.setattr(time, "time", lambda: then)
        Daemon(settings, "learner").run(exit_when_idle=0)
        kept = [len(bodies(log, settings.topic(short))) for short in ("events", "predictions", "labels")]
        assert kept == ([7, 0, 1] if dropped else [57, 50, 1])
        assert work_off(settings, log).events == 57


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_junk_labels_for_unknown_ids_leave_room_for_real_answers(task):
    world, numbers = World(task=task), task == "regression"
    world.send_events(two_blobs(50))
    world.send_labels(*({"id": f"junk-{n}", "label": [n, n] if numbers else f"class {n}"} for n in range(300)))
    world.restart()
    world.answer(lambda identifier: 1.5 if numbers else world.truth[identifier])
    assert world.outcomes == {"learned": len(world.requests)}


@pytest.mark.parametrize("seen_first", [False, True])
@pytest.mark.parametrize(
    ("options", "labels"), [({"task": "regression"}, [1, 2, [1, 2]]), ({"labels": {"max_classes": 2}}, ["a", "b", "c"])]
)
def test_an_answer_that_the_learner_rejects_leaves_its_request_open(tmp_path, options, labels, seen_first):
    settings = Settings(data_dir=tmp_path, **options)
    with open_transport(settings) as log, closing(OpenRequests(settings, log)) as requests:
        send_events(log, range(3))
        work_off(settings, log)
        send(log, "labels", [{"id": f"e{number}", "label": label} for number, label in enumerate(labels)])
        if seen_first:
            requests.refresh()
        assert work_off(settings, log).open_requests == 1
        requests.refresh()
        assert list(requests.open) == ["e2"]
