from dataclasses import replace

import numpy as np
import pytest

from labelsieve import Sieve, UserError
from labelsieve.ops.metrics import metric_families
from labelsieve.ops.page import status_page
from labelsieve.ops.status import Labeller, Status
from tests.service.answers.team import Team, careful, careless
from tests.service.world import World, two_blobs


@pytest.fixture
def team():
    team = Team({})
    team.send_events(two_blobs(50))
    return team


def say(team, *answers, **about):
    """The first request's label and votes, after these pairs of a labeller and a label."""
    name = team.requests[0]["id"]
    team.send_labels(*({"id": name, "labeller": labeller, "label": label} | about for labeller, label in answers))
    example = team.examples[name]
    return example["label"], {vote["labeller"]: vote["label"] for vote in example.get("votes", ())}


def test_one_wrong_answer_does_not_overwrite_two_right_ones(team):
    assert say(team, ("ana", "up"), ("ben", "up"), ("cy", "down"))[0] == "up"
    assert team.outcomes == {"learned": 1, "further": 2}


def test_a_later_answer_or_a_null_changes_only_that_labellers_own(team):
    assert say(team, ("ana", "up"), ("ben", None)) == ("up", {"ana": "up"})
    assert say(team, ("ben", "down"), ("ben", "up")) == ("up", {"ana": "up", "ben": "up"})
    team.restart()
    assert say(team, ("ana", None), reopen=True) == ("up", {"ben": "up"})
    assert team.learner.status().open_requests == len(team.requests) - 1
    assert say(team, ("ben", None)) == (None, {})


def test_a_vote_has_the_time_that_it_brought_or_else_that_of_its_arrival(team):
    team.now = 86_400
    say(team, ("ana", "up"))
    say(team, ("ben", "up"), answered_at="2027-01-31T10:30:00+01:00")
    (example,) = team.examples.values()
    assert [vote["time"] for vote in example["votes"]] == ["1970-01-02T00:00:00Z", "2027-01-31T09:30:00Z"]


def test_a_person_outranks_machines_and_an_outcome_outranks_both(team):
    say(team, ("ana", "up"))
    assert say(team, ("one", "down"), ("two", "down"), source="machine")[0] == "up"
    assert say(team, ("bank", "down"), source="outcome")[0] == "down"


def test_numbers_agree_on_their_median():
    team = Team({}, task="regression")
    team.send_events(two_blobs(50))
    assert say(team, ("ana", 3), ("ben", 4), ("cy", 4000))[0] == 4


@pytest.mark.parametrize(
    ("about", "reason"),
    [
        ({"labeller": {"name": "ana"}}, "bad_labeller"),
        ({"labeller": "a" * 129}, "bad_labeller"),
        ({"source": "robot"}, "bad_source"),
        ({"source": ["person"]}, "bad_source"),
        ({"answered_at": "yesterday"}, "bad_time"),
    ],
)
def test_a_bad_labeller_source_or_time_is_named_and_the_request_stays_open(team, about, reason):
    team.send_labels({"id": team.requests[0]["id"], "label": "up"} | about)
    assert [each["reason"] for each in team.topics["rejected"]] == [reason]
    assert team.learner.status().open_requests == len(team.requests)


def test_the_votes_for_one_event_are_bounded(team):
    assert len(say(team, *((f"labeller {number}", "up") for number in range(120)))[1]) == 100
    assert team.learner.status().rejected == {"too_many_votes": 20}


def test_labels_that_came_before_their_event_are_all_kept():
    team = Team({})
    team.send_labels(*({"id": "e3", "label": "up", "labeller": name} for name in ("ana", "ben", "ana")))
    team.restart()
    team.send_events(two_blobs(50))
    assert [vote["labeller"] for vote in team.examples["e3"]["votes"]] == ["ben", "ana"]
    assert team.outcomes == {"duplicate": 1, "early": 2}


def test_votes_survive_a_rebuild_from_the_examples(team):
    say(team, ("ana", "up"), ("ben", "up"), ("cy", "down"))
    rebuilt = World()
    rebuilt.deliver(rebuilt.learner.process(rebuilt.records("examples", team.examples.values()), 0))
    rebuilt.send_labels({"id": team.requests[0]["id"], "labeller": "ana", "label": "down"})
    assert [(each["label"], len(each["votes"])) for each in rebuilt.topics["examples"]] == [("down", 3)]


def test_an_export_teaches_its_votes_to_another_daemon_unless_its_label_was_edited(team):
    say(team, ("ana", "up"), ("ben", "down"))
    say(team, ("llm", "up"), source="machine")
    (row,), other = team.examples.values(), Team({})
    other.send_labels(row, row, row | {"id": "edited", "label": "sideways"})
    assert other.examples[row["id"]]["votes"] == row["votes"]
    assert [vote["label"] for vote in other.examples["edited"]["votes"]] == ["sideways"]
    assert other.outcomes == {"unrequested": 2, "duplicate": 1}


@pytest.fixture(scope="module")
def with_a_careless_one():
    team = Team({"ana": careful, "ben": careful, "cy": careless()}, budget="15%", quiz_share=0.3)
    team.run(two_blobs(3000))
    return team


def test_a_careless_labeller_is_found_and_does_little_harm(with_a_careless_one):
    team = with_a_careless_one
    assert {name for name, each in team.labellers.items() if each.suspect} == {"cy"}
    assert team.labellers["cy"].accuracy.low <= 0.55 <= team.labellers["cy"].accuracy.high < 0.8
    assert team.labellers["ana"].accuracy.estimate > 0.9
    assert sum(each.answers for each in team.labellers.values()) == len(team.requests)
    assert team.error(last=1000) < 0.02


def test_second_opinions_are_for_somebody_else_and_stay_within_the_budget(with_a_careless_one):
    team = with_a_careless_one
    again = [each for each in team.requests if "round" in each]
    assert 0 < len(again) < len(team.requests) / 2
    assert len(team.requests) <= 0.15 * 3000 + 20
    for request in again[:-5]:
        assert len(team.examples[request["id"]]["votes"]) > len(request["answered_by"]) > 0


def test_the_quizzes_of_a_careless_labeller_are_asked_again_so_that_risk_is_not_theirs(with_a_careless_one):
    served = with_a_careless_one.figures().served
    assert served.low <= with_a_careless_one.error() <= served.high < 0.15


def test_a_good_team_spends_next_to_nothing_on_second_opinions_and_one_person_nothing():
    for people, most in (({"ana": careful, "ben": careful}, 0.08), ({"ana": careless(right=0.6)}, 0)):
        team = Team(people, model={"strategy": "frozen"})
        team.run(two_blobs(2000, noise=0.3))
        assert np.mean(["round" in each for each in team.requests]) <= most
        assert not any(each.suspect for each in team.labellers.values())


def test_few_second_opinions_are_left_waiting_where_nobody_gives_them():
    world = World(model={"strategy": "frozen"})
    answer = careless(right=0.3)
    for start, event in enumerate(events := two_blobs(2000)[::50]):
        world.send_events(two_blobs(50, start, prefix=f"{event['id']}-"))
        new = {each["id"] for each in world.requests} - world.answered
        world.answered |= new
        world.send_labels(
            *({"id": each, "label": answer({}, world.truth[each]), "labeller": start % 2} for each in sorted(new))
        )
    assert (len(events), world.learner.status().open_requests) == (40, 5)


def test_a_labeller_who_turns_bad_is_found_soon():
    team = Team(
        {"ana": careful, "ben": careful, "cy": careful}, budget="20%", quiz_share=0.3, model={"strategy": "frozen"}
    )
    team.run(two_blobs(2000))
    team.people["cy"] = lambda event, truth: "up"
    team.run(two_blobs(900, 1, prefix="later"))
    assert [name for name, each in team.labellers.items() if each.suspect] == ["cy"]


def test_in_regression_random_numbers_are_left_out():
    draw = np.random.default_rng(0)
    people = {"ana": careful, "ben": careful, "cy": lambda event, truth: 3 * draw.normal()}
    team = Team(people, task="regression", budget="20%")
    team.run([each | {"label": 3 * each["a"] + 0.1 * draw.normal()} for each in two_blobs(1000)])
    misses = [each["prediction"] - team.truth[each["id"]] for each in team.topics["predictions"][-200:]]
    assert np.std(misses) < 0.35
    assert team.labellers["cy"].suspect


def test_labellers_in_metrics_and_on_the_page_are_bounded_and_stay_text(with_a_careless_one):
    learner = with_a_careless_one.learner.status()
    crowd = [*learner.labellers, *(Labeller(f"<script>{number}", "person", 1) for number in range(500))]
    status = Status(True, True, None, replace(learner, labellers=crowd))
    (answers,) = [each for each in metric_families(status) if each.name == "labelsieve_labeller_answers"]
    assert len(answers.samples) == 31
    assert sum(sample.value for sample in answers.samples) == sum(each.answers for each in crowd)
    page = status_page(status, [])
    assert "&lt;script&gt;0" in page
    assert "cy: clearly worse" in page


def test_python_takes_labellers_and_gives_the_votes_back(tmp_path):
    sieve = Sieve()
    sieve.process([{"id": "e1", "size": 3}])
    sieve.learn({"e1": "small"}, labeller="ana")
    sieve.teach([{"id": "e1", "size": 3}], ["large"], labeller="llm", source="machine")
    sieve.save(tmp_path / "state")
    (example,) = (sieve := Sieve.load(tmp_path / "state")).examples()
    assert (example["label"], sieve.answered_by("e1")) == ("small", ["ana"])
    assert [vote["source"] for vote in example["votes"]] == ["person", "machine"]
    with pytest.raises(UserError, match="person, machine or outcome"):
        sieve.learn({"e1": "small"}, source="oracle")
