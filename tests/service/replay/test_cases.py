"""Small made-up streams whose signal is easy to lose. The classes are even, so 50% is chance."""

from pathlib import Path

import pytest

from labelsieve.service.replay.run import Replay
from labelsieve.service.replay.summary import as_json, as_text
from labelsieve.service.settings import Settings
from labelsieve.streams.files.read import read_chunks

CASES = Path(__file__).parents[2] / "cases"
MOST_LATER_ERROR = {
    "03-digits-in-text.csv": 0.01,
    "04-url.csv": 0.01,
    "05-two-words.csv": 0.01,
    "06-text-with-numbers.csv": 0.09,
    "08-json-in-string.jsonl": 0.015,
    "09-connect-decimal.jsonl": 0.015,
    "10-list-of-objects.jsonl": 0.025,
    "11-dates.csv": 0.015,
    "12-units.csv": 0.02,
}


def replayed(name):
    return Replay(Settings(budget="3%")).run(read_chunks(CASES / name, "label"))


@pytest.mark.parametrize("name", MOST_LATER_ERROR)
def test_it_is_learned_from_the_first_answers_with_default_settings(name):
    summary = replayed(name)
    assert summary.error - 50 / summary.events <= MOST_LATER_ERROR[name]


def test_a_field_that_spells_the_label_is_pointed_out():
    summary = replayed("15-leak.csv")
    assert as_json(summary)["leaks"] == ["label_text"]
    assert "'label_text' gives the label away" in as_text(summary)
