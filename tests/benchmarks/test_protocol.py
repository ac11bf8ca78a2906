import gzip
import random

import numpy as np
import pytest

from benchmarks.harness.datasets import Stream, load_stream, prepared_features
from benchmarks.harness.protocol import Conditions, Decisions, calibration_error, judge, run_peer


def numbered_stream(events):
    labels = ["odd" if number % 2 else "even" for number in range(events)]
    return Stream("numbers", 0, ["number"], [[str(number)] for number in range(events)], labels, labels)


class Spy:
    """Records how many events it had been shown when each label came."""

    def __init__(self):
        self.shown_up_to, self.learned_at = None, {}
        self._random = np.random.default_rng(0)

    def learn(self, x, classes):
        self.learned_at |= dict.fromkeys(x[:, 0].tolist(), self.shown_up_to)

    def scores(self, x):
        self.shown_up_to = x[-1, 0] + 1
        return self._random.random((len(x), 2))


def test_a_file_is_shuffled_by_its_seed_and_prepared_for_the_peers(tmp_path):
    rows = [["1", "red", "a"], ["", "blue", "b"], ["3", "red", "a"]]
    lines = "size,colour,label\n" + "".join(",".join(row) + "\n" for row in rows)
    (tmp_path / "tiny.csv.gz").write_bytes(gzip.compress(lines.encode()))
    random.Random(1).shuffle(rows)
    stream = load_stream(tmp_path, "tiny", seed=1)
    assert [[*row, label] for row, label in zip(stream.rows, stream.labels, strict=True)] == rows
    assert sorted(prepared_features(stream).tolist()) == [[-1, 0, 1], [0, 1, 0], [1, 0, 1]]


def test_wrong_answers_reach_the_file_but_error_is_judged_on_the_truth(tmp_path):
    stream = numbered_stream(5000).with_wrong_answers(0.1)
    stream.write_csv(tmp_path / "rows.csv")
    written = [line.split(",")[1] for line in (tmp_path / "rows.csv").read_text().splitlines()[1:]]
    assert judge(stream, Conditions(), Decisions(written, [False] * 5000), 0).error == pytest.approx(0.1, abs=0.015)


def test_the_judge_counts_nulls_as_wrong_and_refuses_one_request_too_many():
    stream = numbered_stream(120)
    predictions = [None] * 30 + stream.labels[30:]
    outcome = judge(stream, Conditions(), Decisions(predictions, [True] * 21 + [False] * 99), 0)
    assert (outcome.error, outcome.labels) == (0.25, 21)
    with pytest.raises(ValueError, match="22 requests after 50 events"):
        judge(stream, Conditions(), Decisions(predictions, [True] * 22 + [False] * 98), 0)


def test_calibration_error_does_not_let_bins_cancel():
    confidences, right = np.repeat([0.55, 0.95], 4), np.array([True, True, True, False] * 2)
    assert calibration_error(confidences, right) == pytest.approx(0.2)


@pytest.mark.parametrize("delay", [0, 200])
def test_a_peer_spends_its_budget_and_gets_each_answer_on_time(delay):
    spy, stream = Spy(), numbered_stream(5000)
    outcome = run_peer(lambda *_: spy, stream, np.arange(5000.0)[:, None], Conditions(delay=delay))
    assert 165 <= outcome.labels <= 170
    assert {shown - (row // 50 + 1) * 50 for row, shown in spy.learned_at.items() if shown} == {delay}


class Choosy(Spy):
    """Has a rule of its own, which wants every event whose number divides by `step`."""

    def __init__(self, step):
        super().__init__()
        self._step, self.got = step, []

    def wanted(self, x, scores):
        return np.flatnonzero(x[:, 0] % self._step == 0)

    def granted(self, x, rows):
        self.got += x[rows, 0].tolist()


@pytest.mark.parametrize(("step", "labels"), [(2, 170), (100, 20 + 49)])
def test_a_peer_with_its_own_rule_gets_what_it_wants_up_to_the_ceiling_and_nothing_else(step, labels):
    peer = Choosy(step)
    outcome = run_peer(lambda *_: peer, numbered_stream(5000), np.arange(5000.0)[:, None], Conditions())
    assert outcome.labels == labels == 20 + len(peer.got)
    assert all(number % step == 0 for number in peer.got)
    assert {number for number in peer.learned_at if number >= 50} <= set(peer.got)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["vw-active", "skactiveml-stream", "lightgbm"])
def test_the_peers_spend_the_budget_and_learn(name, classes):
    active = pytest.importorskip("benchmarks.harness.active_peers", reason="needs the benchmarks extra")
    from benchmarks.harness.peers import PEERS

    x = np.random.default_rng(0).normal(size=(500, classes))
    labels = x.argmax(axis=1).astype(str).tolist()
    make_peer = PEERS.get(name) or active.OWN_RULE[name](0.1)[0]
    outcome = run_peer(make_peer, Stream("largest", 0, [], [], labels, labels), x, Conditions(10, delay=50))
    assert 63 <= outcome.labels <= 70
    assert outcome.error_after(5) < (1 - 1 / classes) / 2  # Half the error of a guess.


def test_vowpal_wabbit_is_always_told_not_to_listen(monkeypatch):
    active = pytest.importorskip("benchmarks.harness.active_peers", reason="needs the benchmarks extra")
    commands = []
    monkeypatch.setattr(active.vowpalwabbit, "Workspace", commands.append)
    for make_peer in active.OWN_RULE["vw-active"](0.03):
        make_peer(3, 0)
    assert any("--active" in command for command in commands)
    assert all("--no_daemon" in command.split() for command in commands)
