"""The promises hold over seeded schedules, and the audit notices when a guard is gone."""

import json
import random

import pytest

from labelsieve.service.bookkeeping.budget import Budget
from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.settings import Settings
from labelsieve.service.storage.chunked import Slots
from labelsieve.service.storage.snapshot import Snapshot
from labelsieve.streams.decoding import decoder
from labelsieve.streams.messages import Record
from tests.faults import memory_log, traffic
from tests.faults.simulation import Simulation


def failures(seeds, **options):
    return {seed: findings for seed in seeds if (findings := Simulation(seed, **options).run())}


@pytest.mark.parametrize(
    ("seeds", "strategy"),
    [
        (range(40), "ntk"),
        pytest.param(range(40, 3000), "frozen", marks=pytest.mark.long),
        pytest.param(range(40, 300), "ntk", marks=pytest.mark.long),
    ],
    ids=["quick", "thousands", "pool"],
)
def test_random_schedules_keep_the_promises(seeds, strategy):
    assert failures(seeds, strategy=strategy) == {}


@pytest.mark.parametrize(
    "seeds", [range(15), pytest.param(range(15, 300), marks=pytest.mark.long)], ids=["quick", "long"]
)
def test_so_do_those_of_a_team_with_a_machine(seeds):
    assert failures(seeds, team=True, strategy="frozen") == {}


def test_the_audit_fails_if_the_last_answer_wins_or_the_machine_overspends(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(decoder, "_labeller", lambda message: None)
        assert "each labeller's last label" in str(Simulation(0, team=True, strategy="frozen").run())
    monkeypatch.setattr(Budget, "pay", lambda self: None)
    assert "machine requests are over their budget" in str(Simulation(0, team=True, strategy="frozen").run())


def test_a_crash_at_any_step_of_any_commit_keeps_the_promises():
    unbroken = Simulation(seed=10, moves=30, fault_rate=0)
    assert unbroken.run() == []
    steps = unbroken.steps[: unbroken.scheduled_steps]
    outputs = ("predictions", "candidates", "requests", "examples", "state", "model")
    assert set(steps) >= {"commit", "reply", "trim", *(f"send labelsieve.{topic}" for topic in outputs)}
    for step, name in enumerate(steps):
        broken = Simulation(seed=10, moves=30, fault_rate=0, crash_at=step)
        assert broken.run() == [], f"crash at step {step}: {name}"
        assert broken.faults == 1


def test_published_versions_never_fall():
    for seed in range(5):
        simulation = Simulation(seed)
        simulation.run()
        slots, scorer, versions = Slots("", "model"), Scorer(simulation.settings), []
        for record in simulation.log.stored("labelsieve.model"):
            slots.absorb(record)
            scorer.load_model(next(slots.versions())[1])
            versions.append(scorer.model.version)
        assert len(versions) > 1
        assert versions == sorted(versions)


@pytest.mark.parametrize("unguarded", [memory_log.Writer, memory_log.GroupMember])
def test_the_audit_fails_without_fencing(monkeypatch, unguarded):
    monkeypatch.setattr(unguarded, "is_current", lambda self: True)
    assert any(Simulation(seed, fault_rate=0.1).run() for seed in range(40))


@pytest.mark.parametrize("strategy", ["frozen", "ntk"])
def test_a_learner_restored_after_every_commit_decides_as_an_unbroken_one(strategy):
    settings, chance = Settings(budget="10%", model={"strategy": strategy}), random.Random(0)
    scorer, unbroken, restored = Scorer(settings), Learner(settings), Learner(settings)
    state, labels, asked = {}, [], 0

    def read_snapshot():
        return Snapshot("", [Record("", 0, 0, key, value) for key, value in state.items() if value is not None])

    for step in range(12):
        numbers = range(50 * step, 50 * step + 50)
        outputs = scorer.process([Record("labelsieve.events", 0, n, *traffic.event(n, chance)) for n in numbers])
        inputs = [Record(m.topic, 0, 0, m.key, m.value) for m in outputs if m.topic.endswith("candidates")]
        inputs += [Record("labelsieve.labels", 0, offset, None, value) for offset, value in enumerate(labels)]
        expected, decided = ([without_rounding(m) for m in each.process(inputs, step)] for each in (unbroken, restored))
        assert decided == expected, f"step {step}"
        state |= {m.key: m.value for m in read_snapshot().update(restored.changes(), {}, {}, False)}
        restored = Learner(settings, read_snapshot().take_state())
        scorer.load_model(unbroken.published_model().to_bytes())
        requests = [body for topic, body in expected if topic.endswith("requests")]
        labels = [value for request in requests for value in traffic.answers(request, chance)]
        asked += len(requests)
    assert asked > 60


def without_rounding(message):
    return message.topic, json.loads(message.value, parse_float=lambda text: round(float(text), 9))
