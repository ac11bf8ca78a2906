import json
from contextlib import closing

import numpy as np
import pytest

from labelsieve import Settings, Sieve, UserError
from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.jobs import changes, export
from labelsieve.service.topics import open_transport
from labelsieve.streams.orders import Rename, Retract
from tests.programs import labelsieve
from tests.service.answers.team import Team, careful
from tests.service.daemon.test_daemon import NEVER_STOP, running, send
from tests.service.world import two_blobs

PROBES = two_blobs(200, seed=9)


def trained(events=None, **settings):
    team = Team({"ana": careful}, quiz_share=0.3, model={"strategy": "frozen"}, **settings)
    team.run(events or two_blobs(1000))
    return team


def predicted(team):
    return set(team.scorer.model.fitted.predict(PROBES).values)


def three_classes(count, **options):
    return [each | {"label": "side"} if each["c"] > 0.5 else each for each in two_blobs(count, **options)]


def test_a_retraction_takes_a_period_of_one_labeller_and_can_be_undone():
    team = Team({}, model={"strategy": "frozen"})

    def teach(events, labeller, flipped=False):
        team.now += 3600
        flip = {"up": "down", "down": "up"} if flipped else {}
        answers = (
            {"id": each["id"], "label": flip.get(each["label"], each["label"]), "event": each} for each in events
        )
        team.send_labels(*(each | {"labeller": labeller} for each in answers))

    teach(two_blobs(40), "ana")
    before = team.probabilities(PROBES)
    teach(two_blobs(20, 1, prefix="bad"), "ana", flipped=True)
    spoilt, order = (
        team.probabilities(PROBES),
        {"change": "retract", "labeller": "ana", "since": "1970-01-01T01:30:00Z"},
    )
    team.send_labels(order | {"labeller": "ben"})
    assert sum(team.learner.status().label_counts.values()) == 60
    team.send_labels(order)
    assert sum(team.learner.status().label_counts.values()) == 40
    assert team.examples["bad0"]["label"] is None
    assert team.examples["bad0"]["votes"][0]["retracted"]
    assert np.abs(team.probabilities(PROBES) - before).mean() < np.abs(spoilt - before).mean() / 5
    team.restart()
    team.send_labels(order | {"undo": True})
    assert sum(team.learner.status().label_counts.values()) == 60
    assert team.outcomes["changed"] == 3


def test_retracted_quizzes_are_asked_again_within_the_budget_and_no_other_events():
    team = trained()
    quizzes, asked = {each["id"] for each in team.requests if each["kind"] == "quiz"}, len(team.requests)
    team.send_labels({"change": "retract", "labeller": "ana"})
    assert team.figures().served is None
    team.people = {"ben": careful}
    team.run(two_blobs(1000, 1, prefix="later"))
    again = {each["id"] for each in team.requests[asked:] if "round" in each}
    assert quizzes <= again
    assert len(again) < 1.3 * len(quizzes)
    assert len(team.requests) <= 0.1 * 2000 + 20
    assert team.figures().answered_share > 0.95


@pytest.mark.parametrize("declared", [[], ["up", "down"]])
def test_a_renamed_class_keeps_its_labels_and_figures_and_takes_answers_under_either_name(declared):
    team = trained(labels={"classes": declared}, decisions={"costs": {"up": 2}})
    before = team.figures()
    team.send_labels({"change": "rename", "old": "UP", "new": "high"})
    team.restart()
    after = team.figures()
    assert predicted(team) == {each["label"] for each in team.examples.values()} == {"high", "down"}
    assert team.scorer.model.fitted.costs == tuple(
        2 if each == "high" else 1 for each in team.scorer.model.fitted.classes
    )
    assert after.served.estimate == pytest.approx(before.served.estimate, abs=0.01)
    assert after.regret.estimate == pytest.approx(before.regret.estimate, abs=20)
    assert (after.recall["high"], after.cost) == (before.recall["up"], before.cost)
    team.run(two_blobs(300, 1, prefix="later"))
    assert set(team.learner.status().label_counts) == {"high", "down"}
    team.send_labels({"change": "rename", "old": "high", "new": "up"})
    assert predicted(team) == {"up", "down"}


def test_mistakes_between_merged_classes_are_no_mistakes_any_more():
    events = two_blobs(1000)
    team = trained(
        [each | {"label": "Top"} if each["label"] == "up" and row % 2 else each for row, each in enumerate(events)]
    )
    assert team.figures().served.estimate > 0.15
    team.send_labels({"change": "rename", "old": "top", "new": "UP"})
    said = [{"Top": "up"}.get(each["prediction"], each["prediction"]) for each in team.topics["predictions"]]
    error, served = (
        np.mean([one != each["label"] for one, each in zip(said, events, strict=True)]),
        team.figures().served,
    )
    assert served.low <= error <= served.high
    assert predicted(team) == {"up", "down"}


def test_a_class_is_split_by_retiring_it():
    team = trained()
    its_events = {name for name, each in team.examples.items() if each["label"] == "up"}
    team.send_labels({"change": "retire", "name": "up"})
    assert predicted(team) == {"down"}
    team.send_labels({"id": min(its_events), "label": "up", "labeller": "ben"})
    assert team.topics["rejected"][-1]["reason"] == "retired_class"
    team.people = {"ana": lambda event, truth: truth if truth == "down" else "left" if event["c"] < 0 else "right"}
    team.restart()
    team.run(two_blobs(1200, 1, prefix="later"))
    assert {each["id"] for each in team.requests if "round" in each} == its_events
    assert {team.examples[name]["label"] for name in its_events} == {"left", "right"}
    assert predicted(team) == {"down", "left", "right"}
    assert len(team.requests) <= 0.1 * 2200 + 20


def test_retiring_can_be_undone_before_anybody_is_asked():
    team = trained()
    counts = team.learner.status().label_counts
    team.send_labels({"change": "retire", "name": "up"})
    assert team.learner.status().to_ask_again > 20
    team.send_labels({"change": "retire", "name": "up", "undo": True})
    assert (team.learner.status().to_ask_again, team.learner.status().label_counts) == (0, counts)
    assert predicted(team) == {"up", "down"}


def test_a_class_that_is_no_longer_declared_is_not_predicted_and_comes_back_under_a_new_name():
    team = trained(three_classes(1000), labels={"classes": ["up", "down", "side"]})
    team.settings = Settings(**team.settings.model_dump() | {"labels": {"classes": ["up", "down", "edge"]}})
    team.restart()
    team.wait(1)
    assert predicted(team) == {"up", "down"}
    team.send_labels({"change": "rename", "old": "side", "new": "edge"})
    assert predicted(team) == {"up", "down", "edge"}


def test_a_baseline_that_keeps_the_old_name_is_not_wrong_for_that():
    team = trained([each | {"old": each["label"]} for each in two_blobs(500)], baseline={"field": "old"})
    team.send_labels({"change": "rename", "old": "up", "new": "high"})
    team.run([each | {"old": each["label"]} for each in two_blobs(1000, 1, prefix="later")])
    baseline = team.figures().baseline
    assert baseline.risk.estimate < 0.05
    assert baseline.served_difference.estimate < 0.02


@pytest.mark.parametrize(
    "order",
    [
        {"change": "rename", "old": "nothing", "new": "up"},
        {"change": "rename", "old": "up", "new": " "},
        {"change": "retire", "name": "nothing"},
        {"change": "retract"},
        {"change": "retract", "labeller": "ana", "snice": "2027-01-01T00:00:00Z"},
        {"change": "everything"},
    ],
)
def test_an_order_that_cannot_be_carried_out_changes_nothing(order):
    team = trained(two_blobs(100))
    counts = team.learner.status().label_counts
    team.send_labels(order)
    assert (len(team.topics["rejected"]), team.learner.status().label_counts) == (1, counts)


def test_python_renames_retires_and_refuses():
    sieve = Sieve()
    sieve.teach([{"size": size} for size in range(30)], [size // 10 for size in range(30)])
    sieve.rename_class(0, "small")
    sieve.retire_class(2)
    assert {each.prediction for each in sieve.process([{"size": size} for size in range(30)])} == {"small", 1}
    with pytest.raises(UserError, match="there is no class '7'"):
        sieve.rename_class(7, "large")


def taught(count, labeller, prefix="e"):
    return [
        {"id": each["id"], "label": each["label"], "event": each, "labeller": labeller}
        for each in two_blobs(count, prefix=prefix)
    ]


def test_changes_reach_examples_that_the_learner_has_had_no_room_for(tmp_path):
    settings = Settings(data_dir=tmp_path, requests={"remember": 100}, model={"strategy": "frozen"})
    with open_transport(settings) as log:
        send(log, "labels", [each | {"label": "up", "source": "outcome"} for each in taught(300, "bank")])
        changes.preview(settings, log, Retract("bank"))
        with closing(LearningSession(settings, log, NEVER_STOP)) as session:
            assert sum(session.status().label_counts.values()) < 150
        changes.carry_out(settings, log, Rename("up", "high"))
        assert [row["label"] for row in export.examples(settings, log, flat=True)] == ["high"] * 300
        changes.carry_out(settings, log, Retract("bank"))
        assert not list(export.examples(settings, log, flat=True))


def test_the_commands_show_ask_and_act_beside_a_running_daemon(tmp_path):
    settings = Settings(data_dir=tmp_path, model={"strategy": "frozen"})

    def run(*arguments, typed=""):
        done = labelsieve({"data_dir": tmp_path}, *arguments, input=typed)
        return done.returncode, done.stdout + done.stderr

    def labels():
        return [row["label"] for row in export.examples(settings, log, flat=True)]

    with open_transport(settings) as log, running(settings):
        send(log, "labels", taught(20, "ana") + taught(7, "ben", "other"))
        status, said = run("retract", "--labeller", "ben", "--since", "2020-01-01")
        assert (status, len(labels())) == (1, 27)
        assert "would retract 7 answers by 'ben'" in said
        assert "Retracted." in run("retract", "--labeller", "ben", typed="y\n")[1]
        assert len(labels()) == 20
        assert run("retract", "--labeller", "ben", "--undo", "--yes")[0] == 0
        assert run("classes", "rename", "up", "high")[0] == 0
        assert (len(labels()), set(labels())) == (27, {"high", "down"})
        assert run("classes", "retire", "sideways") == (
            1,
            "labelsieve: Nothing was changed: there is no class 'sideways'.\n",
        )
        assert "'ana', 'ben'" in run("retract", "--labeller", "bne")[1]


@pytest.mark.parametrize(("old", "new", "warns"), [("up", "up", False), ("UP", "up", False), ("up", "high", True)])
def test_a_rename_asks_to_edit_the_declared_classes_only_if_they_are_out_of_date(tmp_path, old, new, warns):
    settings = {"data_dir": tmp_path, "labels__classes": '["up", "down"]', "model__strategy": "frozen"}
    done = labelsieve(settings, "classes", "rename", old, new)
    assert (done.returncode, "[labels]" in done.stdout) == (0, warns)


def test_the_commands_speak_of_one_label_in_the_singular_and_say_that_it_was_forgotten(tmp_path):
    def said(*arguments, typed=""):
        done = labelsieve({"data_dir": tmp_path, "model__strategy": "frozen"}, *arguments, input=typed)
        return done.stdout + done.stderr

    [label] = taught(1, "ana")
    assert "Appended 1 record to" in said("feed", "-", "--topic", "labels", typed=json.dumps(label))
    assert "retract 1 answer by" in (preview := said("retract", "--labeller", "ana"))
    assert "1 event would" in preview
    assert "Wrote 1 example to" in said("export", "--examples", tmp_path / "out.csv")
    assert "1 example and 0 unread labels" in said("backup", tmp_path / "backup")
    assert said("forget", label["id"]).startswith(f"Forgot {label['id']}.")
