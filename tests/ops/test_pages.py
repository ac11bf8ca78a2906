"""The status page and the report, in a real browser."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.charts import HEIGHT, WIDTH, Line, chart
from labelsieve.ops.http import serve
from labelsieve.ops.report import BudgetRuns, Run, Side, saving, verdict
from labelsieve.ops.status import Moment, Status
from labelsieve.ops.wording import number
from labelsieve.service.bookkeeping.history import History
from labelsieve.service.replay.report import write_report
from labelsieve.service.replay.run import Replay
from labelsieve.service.replay.summary import as_text
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import Store
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.read import read_rows
from labelsieve.streams.files.write import write_rows
from tests.service.world import World, two_blobs

NAMES = {"up": "<script>alert(1)</script><img src=x>", "down": "=1+1"}
SETTINGS = {"budget": "10%", "model": {"members": ["plain"]}}


@pytest.fixture
def page(browser):
    """Has `.fetched`, the addresses that it asked for, and `.complaints`, from its console."""
    with browser.new_page() as page:
        page.fetched, page.complaints = set(), []
        page.on("request", lambda request: page.fetched.add(request.url))
        page.on("console", lambda message: page.complaints.append(message.text))
        yield page


def cut_off(page):
    found = []
    for width in (1280, 920, 700, 360):
        page.set_viewport_size({"width": width, "height": 800})
        overflowing = (
            "[...document.querySelectorAll('html, .card')].filter(each => each.scrollWidth > each.clientWidth)"
        )
        found += [(width, text[:40]) for text in page.evaluate(f"{overflowing}.map(each => each.innerText)")]
    return found


def awkward_events(count):
    return [each | {"label": NAMES[each["label"]], "note": "private"} for each in two_blobs(count, noise=0.2)]


def status_of(world):
    world.wait(10)
    return Status(True, True, world.scorer.status(), world.learner.status())


def test_the_status_page_follows_the_daemon_and_keeps_its_last_figures(page):
    world, events = World(quiz_share=0.4), awkward_events(800)
    statuses = [Status(True, False, None, None, stage="restoring")]
    with serve("127.0.0.1", 0, lambda: statuses[-1]) as port:
        page.goto(address := f"http://127.0.0.1:{port}/")
        expect(page.locator("main")).to_contain_text("Restoring the labels")
        for part, total in ((events[:400], "400"), (events[400:], "800")):
            world.run(part)
            statuses.append(status_of(world))
            expect(page.locator(".value").first).to_have_text(total)
        assert (page.fetched, page.complaints) == ({address}, [])
    expect(page.locator(".state")).to_have_text("Not answering")
    expect(page.get_by_role("alert")).to_contain_text("These figures are from")
    assert page.locator("figure:has(svg) h2").all_inner_texts() == ["Query rate", "Estimated error", "Regret"]
    assert page.locator("polygon").count() == 2
    assert f"{statuses[-1].learner.figures.served.estimate:.1%}" in page.locator(".value").all_inner_texts()
    assert set(page.locator("#classes th[scope=row]").all_inner_texts()) == set(NAMES.values())
    assert page.locator("main script, img").count() == 0
    assert "private" not in page.content()
    assert cut_off(page) == []


def test_a_refresh_keeps_scrolling_selection_and_focus(page):
    world, events = World(quiz_share=0.4), awkward_events(800)
    world.run(events[:100])
    statuses = [status_of(world)]
    page.set_viewport_size({"width": 400, "height": 400})
    with serve("127.0.0.1", 0, lambda: statuses[-1]) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        page.get_by_text("Metrics", exact=True).focus()
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#tables h2')); scrollTo(0, 900)")
        place = "[getSelection().toString(), document.activeElement.textContent, scrollY > 700]"
        before = page.evaluate(place)
        world.run(events[100:])
        statuses.append(status_of(world))
        expect(page.locator(".value").first).to_have_text("800")
        assert page.evaluate(place) == before == ["Classes", "Metrics", True]


def test_few_quizzes_give_a_range_and_unpredicted_events_are_explained(page):
    world = World(quiz_share=0.4)
    events = two_blobs(200)

    def tile_after(batch):
        world.run(batch, batch=100)
        with serve("127.0.0.1", 0, lambda: Status(True, True, None, world.learner.status(fresh=True))) as port:
            page.goto(f"http://127.0.0.1:{port}/")
        return page.locator("#figures .card", has_text="so far").inner_text()

    assert re.search(r"100.0%\s+Exact: .* It counts 100 unpredicted", tile_after(events[:100]))
    rough = r"% to [\d.]+%\s+Only a rough 95% interval, from \d+ quizzes. It counts 100 unpredicted"
    assert re.search(rough, tile_after(events[100:]))


def test_the_history_stays_bounded_and_even_and_little_of_it_is_written():
    history, written = History(store := Store()), 0
    for events in range(1, 20_001, 3):
        moments = history.including(Moment(events, *[None] * 5))
        written += len(store.changes())
    gaps = [later.events - earlier.events for earlier, later in pairwise(moments)]
    assert (moments[0].events, moments[-1].events) == (1, 19_999)
    assert len(moments) <= 201
    assert 0 < min(gaps) <= max(gaps) < 300
    assert written < 1000


def test_a_restart_keeps_the_history():
    world = World(quiz_share=0.4)
    for part in range(5):
        world.run(two_blobs(100, part, prefix=f"{part}-"))
        before = status_of(world).learner.history
    world.restart()
    assert [each.events for each in status_of(world).learner.history] == [100, 200, 300, 400, 500]
    assert status_of(world).learner.history[:-1] == before[:-1]


def test_a_chart_puts_its_points_where_its_axes_say():
    drawn = chart("", "", "", [Line("", [(0, 0.1), (500, None), (1000, Interval(0.25, 0.0, 0.5))])], percent=True)
    assert (drawn.x_ticks[-1], drawn.y_ticks[-1]) == ((WIDTH, "1k"), (0, "50%"))
    assert drawn.traces[0].path == [(0, 0.8 * HEIGHT), (WIDTH, HEIGHT / 2)]
    assert {(WIDTH, 0), (WIDTH, HEIGHT)} < set(drawn.traces[0].band)


def write_lines(path, rows):
    write_rows(path, rows)
    return path


def test_the_report_shows_what_a_replay_measures(page, tmp_path):
    file, out = write_lines(tmp_path / "<b>.jsonl", awkward_events(600)), tmp_path / "report.html"
    said = write_report(out, file, "label", Settings(**SETTINGS), 50, 0, budgets=["20%"])
    page.goto(out.as_uri())
    assert (page.fetched, page.complaints) == ({out.as_uri()}, [])
    assert "sorted" not in said
    assert said.startswith(page.locator(".verdict h2").inner_text())
    plain = Replay(Settings(**SETTINGS)).run(read_rows(file, "label"))
    assert f"Seeds: {plain.error:.1%}," in page.locator(".tiles .card").nth(1).inner_text()
    assert page.locator("figure svg.plot").count() == 5
    assert page.locator("#budgets th[scope=row]").all_inner_texts() == ["10%", "20%"]
    rows = [row.split("\t") for row in page.locator("#classes tr:has(td)").all_inner_texts()]
    assert {row[0] for row in rows} == set(NAMES.values())
    assert (sum(int(row[1]) for row in rows), sum(int(row[2]) for row in rows)) == (600, plain.labels)
    right = sum(int(row[1]) * float(row[6].rstrip("%")) / 100 for row in rows)
    assert 1 - right / 600 == pytest.approx(plain.error, abs=1e-3)
    assert page.locator("script, img, b").count() == 0
    assert cut_off(page) == []


def test_a_regression_report_and_summary_give_errors_in_the_labels_units(tmp_path):
    file = write_lines(tmp_path / "rows.jsonl", [each | {"label": 100 * each["a"]} for each in two_blobs(200)])
    write_report(tmp_path / "out.html", file, "label", Settings(task="regression", budget="5%"), 50, 0, ["5%"])
    text = (tmp_path / "out.html").read_text()
    assert ("True RMS error with selection" in text, "precision" in text) == (True, False)
    summary = Replay(Settings(task="regression", budget="5%")).run(read_rows(file, "label"))
    for shown in text, as_text(summary):
        assert number(summary.error**0.5) in shown
        assert number(summary.error) not in shown


@pytest.mark.parametrize(
    ("rows", "hint"),
    [
        ([each | {"label": round(each["a"], 2)} for each in two_blobs(200)], "--task regression"),
        (two_blobs(30), "only 30 rows"),
    ],
    ids=["numbers", "short"],
)
def test_a_replay_that_measures_something_else_gets_a_hint_and_no_verdict(tmp_path, rows, hint):
    file, settings = write_lines(tmp_path / "rows.jsonl", rows), Settings(**SETTINGS)
    said = write_report(tmp_path / "out.html", file, "label", settings, 50, 0, ["10%"])
    assert (said.startswith("No verdict"), hint in said) == (True, True)
    assert hint in as_text(Replay(settings).run(read_rows(file, "label"))).splitlines()[0]


def test_a_file_sorted_by_class_is_pointed_out(tmp_path):
    file = write_lines(tmp_path / "rows.jsonl", sorted(two_blobs(150), key=lambda each: each["label"]))
    assert "sorted by class" in write_report(tmp_path / "out.html", file, "label", Settings(**SETTINGS), 50, 0, ["10%"])


def test_a_report_refuses_to_overwrite_its_input_or_to_use_a_rate(tmp_path):
    file = write_lines(tmp_path / "rows.jsonl", two_blobs(10))
    with pytest.raises(UserError, match="would overwrite"):
        write_report(file, file, "label", Settings(**SETTINGS), 50, 0)
    with pytest.raises(UserError, match="'5/day' is not one"):
        write_report(tmp_path / "out.html", file, "label", Settings(**SETTINGS), 50, 0, ["5/day"])


def trial(labels, selected, random):
    return BudgetRuns(
        "3%", *(Side([Run(labels, error, [], {}, None) for error in each]) for each in (selected, random))
    )


@pytest.mark.parametrize(
    ("selected", "words"),
    [([0.1, 0.1, 0.19], "beats"), ([0.1, 0.1, 0.21], "does not clearly beat"), ([0.1, 0.3, 0.3], "does not beat")],
)
def test_selection_wins_only_with_every_seed(selected, words):
    judged = verdict(trial(100, selected, [0.2, 0.21, 0.22]), percent=True)
    assert (judged.headline, judged.wins) == (f"Selection {words} random on this file", words == "beats")


def test_labels_saved_are_interpolated_and_never_extrapolated():
    chosen = trial(100, [0.15], [0.2])
    assert saving(chosen, [chosen, trial(400, [0], [0.1])]) == (200, False)
    assert saving(chosen, [chosen, trial(400, [0], [0.18])]) == (400, True)
    assert saving(chosen, [trial(30, [0], [0.3]), chosen]) is None
