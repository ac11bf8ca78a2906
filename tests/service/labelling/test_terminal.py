import json

import pytest

from labelsieve.service.labelling.terminal import label_in_terminal
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from tests.logs import bodies
from tests.programs import labelsieve


class Terminal:
    def __init__(self, folder, monkeypatch, capsys):
        self._folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys

    def send(self, topic, *messages):
        with open_transport(Settings(data_dir=self._folder)) as log:
            log.append([Message(f"labelsieve.{topic}", None, json.dumps(each).encode()) for each in messages])

    def request(self, *ids, event=None):
        self.send("requests", *({"id": each, "kind": "quiz", "event": event or {"n": 1}} for each in ids))

    def type(self, *replies, labeller=None, **settings):
        """The labels written and the text shown. A reply may be a function, which is called at its turn."""
        pending = list(replies)

        def reply(prompt):
            print(prompt)
            if not pending:
                raise EOFError
            return typed() if callable(typed := pending.pop(0)) else typed

        self._monkeypatch.setattr("builtins.input", reply)
        settings = Settings(data_dir=self._folder, **settings)
        with open_transport(settings) as log:
            before = len(bodies(log, "labelsieve.labels"))
            label_in_terminal(settings, log, labeller)
            labels = [(each["id"], each["label"]) for each in bodies(log, "labelsieve.labels")[before:]]
        return labels, self._capsys.readouterr().out


@pytest.fixture
def terminal(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


CLASSES = {"labels": {"classes": ["ham", "spam"]}}


def test_answers_skips_and_undo_survive_leaving(terminal):
    terminal.request(*"abcd")
    labels, _ = terminal.type("/undo", "2", "/skip", "eggs", "", "HAM", "/u", "/u", "1", "/quit", "spam", **CLASSES)
    assert labels == [("a", "spam"), ("b", None), ("c", "ham"), ("c", None), ("b", None), ("b", "ham")]
    labels, shown = terminal.type("1", "2", "1", **CLASSES)
    assert labels == [("c", "ham"), ("d", "spam")]
    assert "No open requests" in shown


def test_the_answers_of_others_are_neither_asked_again_nor_retracted(terminal):
    terminal.request("answered", "forgotten", "misspelt", "raced")
    terminal.send("labels", {"id": "answered", "label": "ham"}, {"id": "forgotten", "forget": True}, "junk")
    terminal.send("labels", {"id": "misspelt", "label": "hamm"})

    def too_late():
        terminal.send("labels", {"id": "raced", "label": "spam"})
        return "/skip"

    terminal.send("requests", "junk")
    labels, _ = terminal.type("1", too_late, **CLASSES)
    assert labels == [("misspelt", "ham"), ("raced", "spam")]


def test_a_new_class_is_confirmed_and_a_numeric_one_is_not_a_shortcut(terminal):
    terminal.request(*"abc")
    terminal.send("examples", {"id": "old", "label": "0", "kind": "learn", "event": {}})
    labels, _ = terminal.type("1", "n", "1", "y", "1", "0")
    assert labels == [("a", "1"), ("b", "1"), ("c", "0")]


def test_regression_takes_only_numbers(terminal):
    terminal.request("a", "b")
    labels, shown = terminal.type("many", "1e3", "[1, 2]", task="regression")
    assert labels == [("a", 1000), ("b", [1, 2])]
    assert "'many' is not one" in shown


def test_an_event_cannot_drive_the_terminal_and_a_quiz_looks_like_any_request(terminal, tmp_path):
    terminal.request("a\x1b[1m", event={"user": {"says\x07": "\x1b[2Jhi\u202e\nthere"}, "vector": [0.5] * 384})
    done = labelsieve({"data_dir": tmp_path}, "label", input="[red]\x9b\ny\n")
    assert (done.returncode, done.stderr) == (0, "")
    assert all(character.isprintable() for character in done.stdout.replace("\n", ""))
    for text in (r"user.says\x07", r"\x1b[2Jhi\u202e", "[384 numbers]", "Labelled 1, skipped 0"):
        assert text in done.stdout
    assert "quiz" not in done.stdout


def test_a_second_opinion_is_shown_to_everybody_but_the_first_labeller_until_it_is_given(terminal):
    terminal.request("a")
    assert terminal.type("ham", labeller="ana", labels={"classes": ["ham", "spam"]})[0] == [("a", "ham")]
    terminal.send("requests", {"id": "a", "kind": "learn", "event": {"n": 1}, "round": 2, "answered_by": ["ana"]})
    assert "No open requests" in terminal.type(labeller="ana")[1]
    assert terminal.type("spam", "/undo", "ham", labeller="ben", labels={"classes": ["ham", "spam"]})[0][-1] == (
        "a",
        "ham",
    )
    assert "No open requests" in terminal.type(labeller="cy")[1]


def test_renamed_and_retired_classes_are_not_offered(terminal):
    terminal.request("a")
    terminal.send("labels", {"change": "rename", "old": "ham", "new": "fine"}, {"change": "retire", "name": "odd"})
    labels, shown = terminal.type("odd", "ham", labels={"classes": ["ham", "spam", "odd"]})
    assert labels == [("a", "fine")]
    assert "[1] fine  [2] spam    /skip" in shown
    assert "is retired" in shown


def test_two_people_at_terminals_are_shown_different_requests_and_one_who_leaves_lets_go(terminal):
    def colleague():
        shown.append(labelsieve({"data_dir": terminal._folder}, "label", "--labeller", "ben", input="/quit\n").stdout)
        return "/quit"

    shown = []
    terminal.request("first", "second")
    assert "── first" in terminal.type(colleague, labeller="ana")[1]
    colleague()
    assert ["── second" in shown[0], "── first" in shown[1]] == [True, True]
