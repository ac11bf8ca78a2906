"""The manual's links lead somewhere, its settings load, and its examples and commands run."""

import csv
import doctest
import json
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
from typer.testing import CliRunner

import labelsieve
from labelsieve.service.commands.main import app
from labelsieve.service.settings import Settings
from labelsieve.streams.files.write import write_rows
from tests.reader import Reader
from tests.service.world import two_blobs

ROOT = Path(__file__).parents[1]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text_of(page)) if "://" not in link]


def on_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@on_pages(PAGES)
def test_every_link_finds_its_page_and_heading_and_every_named_module_exists(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    for path in re.findall(r"`((?:learners|service|streams|ops|tests|tools|benchmarks)/[\w/.]*)`", text_of(page)):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"python -m ([\w.]+)", text_of(page)):
        assert [*ROOT.glob(f"{module.replace('.', '/')}.py"), *ROOT.glob(module.replace(".", "/"))], module


def test_the_readme_links_to_every_page():
    assert {ROOT / link.partition("#")[0] for link in links(README)} >= set(PAGES[1:])


def test_every_settings_example_loads():
    examples = [tomllib.loads(block) for page in PAGES for _, block in blocks(page, "toml")]
    for example in examples:
        if "sasl_username" in example.get("kafka", {}):
            example["kafka"]["sasl_password"] = "from the environment"
        assert Settings(**example) != Settings(), example
    assert examples


def test_every_command_that_is_shown_has_the_options_that_it_is_shown_with():
    shown = [
        each for page in PAGES for each in re.findall(r"labelsieve ((?:bridge )?[a-z-]+) ([^|`\n]*)", text_of(page))
    ]
    with_options = [(command, options) for command, rest in shown if (options := re.findall(r"--[a-z-]+", rest))]
    for command, options in with_options:
        usage = CliRunner().invoke(app, [*command.split(), "--help"]).output
        assert all(f"{option} " in usage for option in options), (command, options)
    assert len(with_options) > 10


@on_pages([page for page in PAGES if blocks(page, "python") and page != TUTORIAL])
def test_every_python_example_runs(page, tmp_path):
    code = "\n".join(block for _, block in blocks(page, "python"))
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=300)


@pytest.mark.parametrize("name", labelsieve.__all__)
def test_every_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = {each: getattr(labelsieve, each) for each in labelsieve.__all__}
    names = vars(sys.modules[public[name].__module__]) | public
    example = doctest.DocTestParser().get_doctest(public[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert (failed, attempted > 0) == (0, True)


def test_the_tutorial_ends_with_a_model_that_routes_the_messages(tmp_path):
    teams = {"billing": "invoice|refund|debit|receipt", "delivery": "parcel|courier|tracking|shipment", "account": ""}

    def team(event):
        return next(name for name, words in teams.items() if re.search(words, event["text"]))

    with ExitStack() as stack:
        reader = Reader(tmp_path, stack, team)
        for language, block in blocks(TUTORIAL, "sh|python"):
            reader.follow(block if language == "sh" else shlex.join(["python", "-c", block]), lines=language == "sh")
    events = [json.loads(line) for line in (tmp_path / "monday.jsonl").read_text().splitlines()]
    rows = list(csv.DictReader((tmp_path / "monday.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert sum(team(event) == row["prediction"] for event, row in zip(events, rows, strict=True)) > 0.85 * len(events)
    assert '"prediction":null' not in (tmp_path / "predictions.jsonl").read_text()
    assert 36 <= reader.answers <= 50


def test_the_readmes_commands_run(tmp_path, bootstrap_servers, name):
    write_rows(tmp_path / "history.csv", ({"outcome": each.pop("label")} | each for each in two_blobs(300)))
    write_rows(tmp_path / "events.jsonl", two_blobs(100))
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack, lambda event: event["label"], BROKERS=bootstrap_servers, LABELSIEVE_NAME=name)
        for _, block in blocks(README, "sh"):
            reader.follow(block)
    assert "Selection" in (tmp_path / "report.html").read_text()
    assert (reader.answers > 10, len(reader.daemons)) == (True, 2)
