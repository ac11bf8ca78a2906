"""What each release stored opens whole. The archives beside this file come from tools/pin_release.py."""

import json
import shutil
import tarfile
import time
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from labelsieve import Model, Settings, Sieve
from labelsieve.service.api.model import published_model
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.engine.learner import Learner
from labelsieve.service.jobs import maintenance
from labelsieve.service.serving.published import PublishedModel
from labelsieve.service.storage.chunked import Slots
from labelsieve.service.storage.snapshot import Snapshot
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message, Record
from tests.logs import bodies
from tools.pin_release import KINDS, PROBES, events_of, label_of

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


class Pinned:
    def __init__(self, folder):
        self.folder, self.kind = folder, folder.name
        self.expected = json.loads((folder / "expected.json").read_text())
        self.probes = events_of(self.kind, 10_000, PROBES)

    def settings(self, **more):
        return Settings(**self.expected["settings"], **more)

    def records(self, topic):
        pairs = msgspec.msgpack.decode((self.folder / f"kafka-{topic}").read_bytes())
        return [Record(f"{self.kind}.{topic}", 0, offset, *pair) for offset, pair in enumerate(pairs)]

    def answers(self, store):
        return {name: label_of(self.kind, name) for name in self.expected[store]["open"]}

    def assert_whole(self, store, status):
        expected = self.expected[store]
        assert set(expected["open"].values()) == {"learn", "quiz"}
        assert status.open_requests == len(expected["open"])
        assert Counter(status.outcomes) == Counter(expected["outcomes"])
        for name in ("events", "requests", "label_counts", "balance"):
            assert getattr(status, name) == pytest.approx(expected[name])
        _, low, high = expected["served_risk"]
        assert low <= status.figures.served.estimate <= high

    def assert_same_predictions(self, store, model):
        predictions = msgspec.to_builtins(model.predict(self.probes))
        assert predictions == [pytest.approx(each, abs=2e-3) for each in self.expected[store]["predictions"]]

    def assert_predicts_well(self, model):
        pairs = [(each.prediction, label_of(self.kind, each.id)) for each in model.predict(self.probes)]
        right = [abs(said - label) < 0.5 if self.kind == "regression" else said == label for said, label in pairs]
        assert sum(right) >= 0.85 * PROBES


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def unpacked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=KINDS)
def pinned(request, unpacked):
    return Pinned(unpacked / request.param)


def test_an_exported_model_predicts_as_it_did(pinned):
    pinned.assert_same_predictions("log", Model.load(pinned.folder / "model"))


def test_a_saved_sieve_goes_on(pinned, tmp_path):
    sieve = Sieve.load(pinned.folder / "sieve")
    pinned.assert_whole("sieve", sieve.status())
    sieve.learn(pinned.answers("sieve"))
    sieve.save(tmp_path / "again")
    sieve = Sieve.load(tmp_path / "again")
    assert sieve.status().open_requests == 0
    pinned.assert_predicts_well(sieve.model())


def test_an_embedded_log_goes_on_and_can_be_rebuilt(pinned, tmp_path):
    shutil.copy(pinned.folder / "log.sqlite", tmp_path)
    settings = pinned.settings(data_dir=tmp_path)

    def run():
        daemon = Daemon(settings)
        daemon.run(exit_when_idle=0)
        return daemon.status().learner

    with open_transport(settings) as log:
        pinned.assert_same_predictions("log", published_model(settings, log))
        asked = bodies(log, "labelsieve.requests")
        pinned.assert_whole("log", maintenance.rebuild(settings, log))
        answers = [{"id": name, "label": label} for name, label in pinned.answers("log").items()]
        log.append([Message("labelsieve.labels", None, json.dumps(each).encode()) for each in answers])
        log.append([Message("labelsieve.events", None, json.dumps(each["event"]).encode()) for each in asked])
        run()
        ids = [request["id"] for request in bodies(log, "labelsieve.requests")]
        assert len(ids) == len({name.partition("#")[0] for name in ids})
        assert {example["id"] for example in bodies(log, "labelsieve.examples")} >= {each["id"] for each in asked}
        pinned.assert_predicts_well(published_model(settings, log))


@pytest.mark.parametrize("days", [None, 7])
def test_an_old_embedded_log_keeps_everything_until_retention_is_set(pinned, tmp_path, monkeypatch, days):
    shutil.copy(pinned.folder / "log.sqlite", tmp_path)
    with open_transport(pinned.settings(data_dir=tmp_path)) as log:
        ends, count, later = log.ends(["labelsieve.events"]), len(bodies(log, "labelsieve.events")), time.time() + 1e6
        log.expire(ends, days)
        assert len(bodies(log, "labelsieve.events")) == count > 0
        monkeypatch.setattr(time, "time", lambda: later)
        log.expire(ends, days)
        assert len(bodies(log, "labelsieve.events")) == (0 if days else count)


def test_the_records_on_kafka_go_on(pinned):
    settings, models = pinned.settings(name=pinned.kind), Slots("model", "model")
    for record in pinned.records("model"):
        models.absorb(record)
    pinned.assert_same_predictions(
        "kafka", Model(PublishedModel.from_bytes(next(models.versions())[1], settings), settings)
    )

    snapshot = Snapshot("state", pinned.records("state"))
    assert snapshot.complete
    restored, rebuilt = Learner(settings, snapshot.take_state()), Learner(settings)
    pinned.assert_whole("kafka", restored.status(fresh=True))
    rebuilt.process(pinned.records("examples"), now=0)
    assert rebuilt.status().label_counts == pinned.expected["kafka"]["label_counts"]
    for learner in (restored, rebuilt):
        pinned.assert_predicts_well(Model(learner.published_model(), settings))


def test_stored_labels_are_the_votes_of_one_labeller(pinned):
    sieve = Sieve.load(pinned.folder / "sieve")
    first, *_ = examples = sieve.examples()
    vote = {"labeller": None, "source": "person", "time": None}
    assert [each["votes"] for each in examples] == [[vote | {"label": each["label"]}] for each in examples]
    other = next(each["label"] for each in examples if each["label"] != first["label"])
    sieve.learn({first["id"]: other})
    assert [each["label"] for each in sieve.examples()[0]["votes"]] == [other]
    sieve.retract(None)
    assert (sieve.examples(), sieve.status().labellers) == ([], [])
    sieve.retract(None, undo=True)
    pinned.assert_predicts_well(sieve.model())
