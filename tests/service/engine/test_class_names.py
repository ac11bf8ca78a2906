"""Class names predict texts before any label, and labels override them."""

import random

import numpy as np
import pytest
import torch

from labelsieve import Model, Sieve
from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.names import trust
from tests.service.world import World, two_blobs

WORDS = {
    "food": "pizza bread soup dinner cheese salad lunch pasta",
    "weather": "rain storm snow sunny wind cloudy forecast thunder",
    "sports": "football tennis goal coach stadium league hockey athlete",
}
FILLERS = "today we talked about the", "my friend wrote something on", "here is another note about", "have you seen"
NAMED = {"classes": list(WORDS)}


def texts(count, seed=0, names=tuple(WORDS)):
    draw, events = random.Random(seed), []
    for row in range(count):
        name, words = draw.choice(list(zip(names, WORDS.values(), strict=True)))
        text = " ".join([draw.choice(FILLERS), *draw.sample(words.split(), 3)])
        events.append({"id": f"t{seed}-{row}", "text": text, "label": name})
    return events


def error(predictions, events):
    return np.mean([each.prediction != event["label"] for each, event in zip(predictions, events, strict=True)])


def test_the_very_first_event_is_predicted_but_not_surely():
    (first,) = Sieve(labels=NAMED).process([{"text": "there will be heavy rain and a cold wind all day tomorrow"}])
    assert first.prediction == "weather"
    assert first.confidence <= 0.5


@pytest.mark.parametrize(
    "model", [{}, {"goal": "balanced"}, {"strategy": "frozen"}, {"strategy": "galaxy"}, {"members": ["frozen-finite"]}]
)
def test_without_any_answer_scorers_predict_by_the_names_and_a_restart_keeps_that(model):
    world = World(labels={"classes": [*WORDS, "astronomy"]}, model=model, quiz_share=0.2)
    world.run(texts(200), label_of=lambda _: None)
    assert world.error() < 0.1
    assert world.scorer.model.fitted.classes == [*WORDS, "astronomy"]
    world.restart()
    world.run(texts(200, 1))
    world.restart()
    world.run(texts(100, 2))
    assert world.error(last=300) < 0.1


def test_descriptions_give_codes_a_meaning_and_other_classes_can_still_come(tmp_path):
    sieve = Sieve(labels={"descriptions": dict(zip("ABC", WORDS, strict=True))})
    events = texts(100, names="ABC")
    assert error(sieve.process(events), events) < 0.1
    news = [{"text": f"the bank raised its interest rate on loans by {count} points"} for count in range(4)]
    sieve.teach([*news, events[0]], ["money"] * 4 + [events[0]["label"].lower()])
    sieve.model().save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    assert model.classes == ["A", "B", "C", "money"]
    assert model.predict(news[:1])[0].prediction == "money"
    assert error(model.predict(events), events) < 0.15


@pytest.mark.parametrize("names", [("weather", "sports", "food"), ("k1", "k2", "k3")], ids=["misleading", "codes"])
def test_labels_override_names_that_say_nothing_or_the_wrong_thing(names):
    errors = []
    for labels in ({}, {"classes": names}):
        world = World(labels=labels, budget="3%")
        world.run(texts(400, names=names))
        errors.append(world.error(last=350))
    assert errors[1] <= errors[0] + 0.02


def numbered_messages(count):
    draw = np.random.default_rng(0)
    subjects = {"billing": ["invoice", "refund"], "delivery": ["parcel", "courier"], "account": ["password", "login"]}
    openings = ["Help with my", "Something is wrong with the", "A question about the", "Still no news on my"]
    return [
        {
            "text": f"{draw.choice(openings)} {draw.choice(subjects[name])}, since {draw.integers(99)} hours",
            "label": name,
        }
        for name in draw.choice(list(subjects), count).tolist()
    ]


def test_names_predict_texts_that_all_hold_a_number():
    events = numbered_messages(300)
    assert error(Sieve(labels={"classes": ["billing", "delivery", "account"]}).process(events), events) < 0.25


def test_no_member_fits_shapes_to_the_wording_of_texts():
    sieve, events = Sieve(), numbered_messages(30)
    sieve.teach(events, [event["label"] for event in events])
    assert "plain" in sieve.status().member_weights
    assert "shapes" not in sieve.status().member_weights


def test_an_import_is_not_cut_to_the_shares_that_names_guess():
    sieve, events = Sieve(labels={"classes": ["food", "k2", "k3"]}), texts(300, names=("k3", "k2", "food"))
    sieve.process(events)
    sieve.teach(texts(200, 1), [event["label"] for event in texts(200, 1, names=("k3", "k2", "food"))])
    assert sieve.status().unused_labels["surplus"] == 0


def test_without_text_nothing_is_predicted_before_a_label():
    sieve = Sieve(labels={"classes": ["up", "down"]})
    assert {each.prediction for _ in range(2) for each in sieve.process(two_blobs(50))} == {None}


def test_a_description_of_an_undeclared_class_is_refused():
    with pytest.raises(ValueError, match=r"'sport' is not in labels\.classes"):
        Sieve(labels=NAMED | {"descriptions": {"sport": "games and matches"}})


def test_trust_maximises_the_posterior_of_the_factor():
    draw = np.random.default_rng(0)
    points, likeness = on_sphere(torch.tensor(draw.normal(size=(30, 3)))), draw.normal(0, 0.2, (30, 4))
    y = 0.4 * likeness + draw.normal(0, 0.1, (30, 4))
    precision = np.linalg.inv((ReluNtk()(points, points).numpy() + 0.1 * np.eye(30)) / 4)
    factors = np.linspace(0, 2, 2001)
    costs = [np.trace((y - f * likeness).T @ precision @ (y - f * likeness)) + (f - 1) ** 2 for f in factors]
    found = trust(Posterior.fit(ReluNtk(), 0.1, points, torch.tensor(y)), torch.tensor(likeness))
    assert found == pytest.approx(factors[np.argmin(costs)], abs=0.002)
