import json

import numpy as np
import pytest

from labelsieve import Settings, Sieve
from labelsieve.ops.page import status_page
from labelsieve.ops.status import Status
from labelsieve.service.quizzes import classification
from labelsieve.service.quizzes.hindsight import Hindsight
from labelsieve.service.quizzes.machine import fitting_temper
from labelsieve.streams.files.write import write_rows
from tests.programs import labelsieve
from tests.service.answers.team import Team, careful, careless
from tests.service.world import two_blobs

QUICK = {"model": {"strategy": "frozen"}, "quiz_share": 0.3}


def biased(event, truth):
    """Right about five events in six, and wrong in one way."""
    return "up" if event["a"] + event["b"] / 100 > -0.7 else "down"


@pytest.fixture(scope="module")
def beside():
    team = Team({"ana": careful}, ("30%", careless(right=0.6)), budget="5%", **QUICK)
    team.run(two_blobs(1500))
    team.restart()
    team.run(two_blobs(1500, 1, prefix="later"))
    return team


def test_each_budget_is_spent_and_neither_is_passed(beside):
    status = beside.learner.status()
    assert 0.95 * 170 <= len(beside.requests) == sum(status.requests.values()) <= 170
    assert 0.95 * 900 <= len(beside.topics["machine-requests"]) == status.machine.requests <= 900


def test_people_get_the_quizzes_and_the_events_where_the_machine_is_likely_wrong(beside):
    def machine_is_wrong(request):
        votes = beside.examples[request["id"]]["votes"]
        return [vote["label"] != beside.truth[request["id"]] for vote in votes if vote["source"] == "machine"]

    requests = beside.requests[30:-5]
    quizzes, checks = (
        [machine_is_wrong(each) for each in requests if each["kind"] == kind] for kind in ("quiz", "learn")
    )
    assert all(quizzes)
    assert all(checks)
    assert np.mean(checks) > 0.7 > 0.35 > np.mean(quizzes)


def test_the_machines_accuracy_and_the_risk_are_measured_against_people(beside):
    figures = beside.figures()
    assert figures.against == "people"
    assert figures.machine_accuracy.low <= 0.8 <= figures.machine_accuracy.high
    assert figures.served.low <= beside.error() <= figures.served.high


def test_the_machines_answers_narrow_the_interval_and_a_bias_of_its_own_does_not_move_it(monkeypatch):
    def misses_and_widths(teams):
        served = [team.learner._monitor.figures()[0].served for team in teams]
        errors = [team.error() for team in teams]
        held = [each.low <= error <= each.high for each, error in zip(served, errors, strict=True)]
        return np.array(
            [(each.estimate - error, each.high - each.low) for each, error in zip(served, errors, strict=True)]
        ), held

    good, bad = (
        [Team({"ana": careful}, ("30%", machine), seed=seed, budget="5%", **QUICK) for seed in range(5)]
        for machine in (careful, biased)
    )
    for seed, team in enumerate(good + bad):
        team.run(two_blobs(2000, seed, noise=0.7 * (team in good)), batch=200)
    (helped, held), (misled, held_too) = misses_and_widths(good), misses_and_widths(bad)
    monkeypatch.setattr(classification, "machine_control", lambda *_: Hindsight())
    assert helped[:, 1].mean() < 0.85 * misses_and_widths(good)[0][:, 1].mean()
    assert sum(held + held_too) >= 9
    assert abs(misled[:, 0].mean()) < 0.05


def test_agreeing_with_a_biased_machine_does_not_make_the_model_sure():
    team = Team({"ana": careful}, ("40%", biased), budget="5%", model={"strategy": "frozen"}, quiz_share=1)
    team.run(two_blobs(3000), batch=200)
    late = team.topics["predictions"][-1000:]
    assert team.error(last=1000) > 0.12
    assert np.mean([each["confidence"] for each in late]) - (1 - team.error(last=1000)) < 0.07


def test_the_temper_is_the_power_that_the_classes_were_drawn_with():
    random = np.random.default_rng(0)
    logits = 3 * random.normal(size=(3000, 3))
    classes = (0.4 * logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    said = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert fitting_temper(said, classes, np.ones(3000)) == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize("budget", ["0%", "3%"])
def test_with_no_people_the_figures_say_that_they_measure_agreement(budget):
    team = Team({}, ("20%", biased), budget=budget, **QUICK)
    events = two_blobs(2000)
    team.run(events)
    figures = team.figures()
    said = [each["prediction"] for each in team.topics["predictions"]]
    assert (figures.against, figures.machine_accuracy, bool(team.requests)) == ("machine", None, budget != "0%")
    assert (
        figures.served.low
        <= np.mean([one != biased(each, None) for one, each in zip(said, events, strict=True)])
        <= figures.served.high
    )
    assert "measure agreement" in status_page(Status(True, True, None, team.learner.status()), [])


def test_a_machine_without_a_budget_of_its_own_answers_peoples_requests_and_earns_no_certificate():
    team = Team({}, budget="20%", quiz_share=0.8, decisions={"max_error": 0.3}, model={"strategy": "frozen"})
    for start in range(20):
        team.send_events(two_blobs(50, start, prefix=f"{start}-"))
        team.send_labels(
            *(
                {"id": each["id"], "label": team.truth[each["id"]], "source": "machine"}
                for each in team._new("requests")
            )
        )
    assert (team.figures().against, team.learner.status().open_requests) == ("machine", 0)
    assert not any(each["auto"] for each in team.topics["predictions"])


def test_people_go_on_learning_while_the_machine_is_down():
    team = Team({"ana": careful}, ("30%", None), requests={"max_open": 100}, **QUICK)
    team.run(two_blobs(1500))
    assert (len(team.topics["machine-requests"]), team.learner.status().machine.open_requests) == (100, 100)
    assert len(team.requests) > 0.9 * 170
    assert team.error(last=500) < 0.05


def test_a_machines_rate_earns_by_the_clock_and_takes_numbers_too():
    team = Team(
        {"ana": careful}, ("2/second", lambda event, truth: truth + 0.3), task="regression", budget="3%", quiz_share=0.3
    )
    team.run([each | {"label": each["a"]} for each in two_blobs(1000)], seconds=5)
    assert 170 <= len(team.topics["machine-requests"]) <= 200
    assert team.figures().served is not None


def test_python_hands_out_the_machines_requests_apart_and_saves_them(tmp_path):
    sieve = Sieve(budget="5%", advance=0, machine={"budget": "30%"})
    sieve.process(two_blobs(200))
    sieve.save(tmp_path / "state")
    sieve = Sieve.load(tmp_path / "state")
    asked = sieve.take_requests(source="machine")
    assert len(sieve.take_requests()) <= 10 < 50 < len(asked) <= 60
    sieve.learn({each.id: each.event["label"] for each in asked}, source="machine")
    assert sieve.status().machine.open_requests < 10


def test_replay_reveals_the_machines_column_only_on_request_and_learns_nothing_else_from_it(tmp_path):
    rows = [
        {"x": each["c"], "label": each["label"], "LLM says": each["label"] if each["a"] < 2 else None}
        for each in two_blobs(600)
    ]
    write_rows(tmp_path / "rows.csv", rows)
    options = "replay", tmp_path / "rows.csv", "--label", "label", "--strategy", "frozen", "--machine-budget", "30%"
    done = labelsieve({}, *options, "--machine-label", "llm_says", "--json", "--decisions", tmp_path / "out.jsonl")
    summary, lines = json.loads(done.stdout), list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert summary["error"] > 0.4
    assert summary["labels"] == sum(each["request"] is not None for each in lines) <= 38
    assert 160 < summary["machine"]["requests"] == sum(each["machine_request"] is not None for each in lines) <= 180
    assert "needs --machine-label" in labelsieve({}, *options).stderr


@pytest.mark.parametrize(
    "others", [{"budget": "0%", "decisions": {"max_error": 0.1}}, {"model": {"strategy": "paper-gd"}}]
)
def test_settings_that_a_machine_cannot_serve_are_refused(others):
    with pytest.raises(ValueError, match=r"people"):
        Settings(machine={"budget": "30%"}, **others)


def test_with_a_machine_alone_a_pause_ends_when_the_quizzes_get_worse():
    team = Team({}, ("20%", careful), budget="0%", requests={"pause_when_settled": True}, **QUICK)
    team.run(two_blobs(4000), batch=200)
    assert team.learner.status().settled
    team.machine, asked = careless(), len(team.topics["machine-requests"])
    team.run(two_blobs(1000, 1, prefix="later"), batch=200)
    assert "learn" in {each["kind"] for each in team.topics["machine-requests"][asked:]}
