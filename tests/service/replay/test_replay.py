import csv
import json
import math
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from labelsieve.service.commands.main import app
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import Settings
from labelsieve.streams.errors import UserError
from tests.service.world import two_blobs

ROWS = [{name: value for name, value in each.items() if name != "id"} for each in two_blobs(1500, noise=0.3)]


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.setattr("labelsieve.ops.logs.configure_logging", lambda *_: None)

    def run(rows, *options):
        with (tmp_path / "rows.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        out = tmp_path / "decisions.jsonl"
        arguments = ["replay", str(tmp_path / "rows.csv"), "--label", "label", "--decisions", str(out), *options]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return result.stdout, [json.loads(line) for line in out.read_text().splitlines()]

    return run


def test_the_summary_agrees_with_the_decisions(replay):
    printed, decisions = replay(ROWS, "--json", "--delay", "120")
    summary = json.loads(printed.splitlines()[-1])
    assert [each["id"] for each in decisions] == [str(row) for row in range(1500)]
    assert {each["request"] for each in decisions} == {None, "learn", "quiz"}
    assert summary["events"] == 1500
    assert 0.95 * 65 <= summary["labels"] == sum(each["request"] is not None for each in decisions) <= 65
    wrong = [each["prediction"] != row["label"] for each, row in zip(decisions, ROWS, strict=True)]
    assert summary["error"] == pytest.approx(sum(wrong) / 1500)
    assert summary["risk"]["low"] <= summary["error"] <= summary["risk"]["high"]
    assert [each["prediction"] is None for each in decisions] == [row < 200 for row in range(1500)]


def test_the_labels_of_unrequested_rows_change_no_decision(replay):
    _, decisions = replay(ROWS)
    scrambled = [
        row if decision["request"] else row | {"label": f"other {number}"}
        for number, (row, decision) in enumerate(zip(ROWS, decisions, strict=True))
    ]
    assert replay(scrambled)[1] == decisions
    assert replay(ROWS, "--seed", "1")[1] != decisions


def test_there_is_no_risk_without_quizzes_and_rows_without_labels_go_unanswered(replay):
    rows = [row | {"label": ""} if number % 2 else row for number, row in enumerate(ROWS)]
    printed, decisions = replay(rows, "--json", "--quiz-share", "0", "--strategy", "frozen")
    summary = json.loads(printed.splitlines()[-1])
    assert summary["risk"] is None
    assert (
        summary["labels"] == sum(each["request"] is not None for each in decisions[::2]) < summary["requests"]["learn"]
    )


def test_the_text_summary_and_the_files_own_ids(replay):
    printed, decisions = replay(two_blobs(600), "--budget", "20%", "--strategy", "frozen")
    assert all(word in printed for word in ("True error", "Estimated error", "Estimated precision"))
    assert decisions[5]["id"] == "e5"


@pytest.mark.parametrize("delay", [0, 130])
def test_batches_scored_together_keep_the_ceiling_and_the_time_of_answers(delay):
    run = Replay(Settings(budget="0.2%", advance=3, model={"strategy": "frozen"}), batch=50, delay=delay)
    asked_at, ends = [], []

    def note(rows, scored):
        asked_at.extend([run.events] * (len(run.requested) - len(asked_at)))
        ends.append(run.events)
        assert run.labels == sum(at + delay <= run.events for at in asked_at)

    run.run([two_blobs(20_000, noise=0.3)], note)
    assert len(ends) < 20_000 / 50 / 4
    assert {min(at + 50 * math.ceil(delay / 50), 20_000) for at in asked_at} <= set(ends)
    assert len(run.requested) >= 0.95 * 40
    for count, row in enumerate(sorted(run.requested), 1):
        assert count <= 3 + 0.002 * 50 * (row // 50 + 1) + 1e-6


def test_a_rate_needs_a_clock(replay):
    with pytest.raises(UserError, match="must be a share"):
        replay(ROWS[:10], "--budget", "100/day")


def labelsieve(*arguments):
    return subprocess.run([sys.executable, "-m", "labelsieve", *arguments], capture_output=True, text=True, timeout=300)


def test_a_users_mistake_is_one_line(tmp_path):
    result = labelsieve("replay", str(tmp_path / "absent.csv"), "--label", "y")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "absent.csv" in result.stderr


def test_the_demo_learns_and_ends_by_itself():
    result = labelsieve("demo")
    assert result.returncode == 0, result.stderr
    lines = [line.split() for line in result.stdout.splitlines() if line.split()[:1] in (["231"], ["2,310"])]
    first_error, last_error = (float(line[3].rstrip("%")) for line in lines)
    assert last_error < 12 < first_error
