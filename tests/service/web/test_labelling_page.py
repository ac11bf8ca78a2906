"""The labelling page, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.service.world import two_blobs
from tests.waiting import eventually

CLASSES = {"classes": ["up", "down"], "descriptions": {"up": "Above the plane"}}


@pytest.fixture
def sit_down(browser):
    pages = []

    def sit_down(site, name, **options):
        pages.append(page := browser.new_page(**options))
        page.fetched, page.errors = set(), []
        page.on("request", lambda request: page.fetched.add(request.url))
        page.on("pageerror", lambda error: page.errors.append(error))
        page.goto(site.link)
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")
        return page

    yield sit_down
    for page in pages:
        assert page.errors == []
        page.close()


def shown(page):
    return page.locator("#event dd").first.inner_text()


def press(page, key):
    """Returns the id of the event that was shown."""
    name = shown(page)
    page.keyboard.press(key)
    return name


def votes(site):
    return [(each["id"], each["labeller"], each["label"]) for each in site.topic("labels")]


def test_two_people_at_once_are_never_shown_the_same_request(make_site, sit_down):
    site = make_site(budget="0%", advance=50, quiz_share=0.5, labels=CLASSES)
    site.send("events", two_blobs(200))
    pages, asked, given = {name: sit_down(site, name) for name in ("ana", "ben")}, site.topic("requests"), []
    for turn in range(len(asked) - 8):
        name = "ana" if turn % 3 else "ben"
        assert shown(pages["ana"]) != shown(pages["ben"])
        given.append((press(pages[name], "1"), name, "up"))
    eventually(lambda: sorted(votes(site)) == sorted(given))
    assert len({each[0] for each in given}) == len(given) > 5
    ana = pages["ana"]
    expect(ana.locator("#progress")).to_contain_text(f"{sum(each[1] == 'ana' for each in given)} labelled by you")
    assert "Above the plane" in (text := ana.locator("body").inner_text())
    assert not re.search("quiz|learn|predict|confiden", text)
    assert site.token not in ana.url
    assert all(each.startswith(site.url) for each in ana.fetched)


def test_skip_undo_a_held_key_and_a_name_that_is_given_once(make_site, sit_down):
    site = make_site(labels=CLASSES)
    site.send("events", two_blobs(50))
    page = sit_down(site, "ana")
    first, second = press(page, "1"), press(page, "s")
    page.keyboard.press("u")
    page.keyboard.press("u")
    assert shown(page) == first
    for _ in range(3):
        page.keyboard.down("2")
    page.keyboard.up("2")
    eventually(lambda: len(votes(site)) == 5 and site.daemon.caught_up())
    assert [each[::2] for each in votes(site)] == [
        (first, "up"),
        (second, None),
        (second, None),
        (first, None),
        (first, "down"),
    ]
    eventually(lambda: site.daemon.status().learner.label_counts == {"down": 1})
    page.reload()
    assert shown(page) == second


def test_answers_during_a_restart_are_marked_unsent_and_then_sent_even_from_another_tab(make_site, sit_down):
    site = make_site(labels=CLASSES)
    site.send("events", two_blobs(50))
    page = sit_down(site, "ana")
    given = [(press(page, "1"), "ana", "up")]
    eventually(lambda: votes(site) == given)
    site.stop()
    given += [(press(page, "2"), "ana", "down") for _ in range(2)]
    expect(page.get_by_role("alert")).to_contain_text("2 unsent answers")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("about:blank")
    site.start()
    page.goto(f"{site.url}/label")
    eventually(lambda: votes(site) == given)
    expect(page.get_by_role("alert", include_hidden=True)).to_have_text("")
    assert shown(page) not in {each[0] for each in given}


def test_a_page_that_stays_open_goes_on_after_a_restart(make_site, sit_down):
    site = make_site(labels=CLASSES)
    site.send("events", two_blobs(50))
    pages = [sit_down(site, name) for name in ("ana", "ben")]
    before = list(map(shown, pages))
    site.stop()
    assert [press(page, "1") for page in pages] == before
    site.start()
    eventually(lambda: sorted(each[0] for each in votes(site)) == sorted(before))
    assert len({*before, *map(shown, pages)}) == 4


def test_hostile_text_in_events_and_classes_stays_text(make_site, sit_down):
    nasty = ['<img src=x onerror="window.hit=1">', "</script><script>window.hit=1</script>", "\u202eevil", "__proto__"]
    site = make_site(labels={"classes": nasty, "descriptions": {nasty[0]: nasty[1]}})
    event = {
        "id": nasty[0],
        nasty[1]: {"__proto__": nasty, "deep": [{"a": None}]},
        "big": 2**70 + 1,
        "long": "x" * 5000,
    }
    site.send("events", [event | {"vector": [0.5] * 40}])
    page = sit_down(site, nasty[0], viewport={"width": 360, "height": 700}, color_scheme="dark", has_touch=True)
    assert shown(page) == nasty[0]
    assert all(each in page.locator("#event").inner_text() for each in [*nasty, str(2**70 + 1), "40 numbers"])
    assert page.locator("#classes bdi").all_inner_texts() == nasty
    assert page.evaluate(
        "[document.documentElement.scrollWidth, document.querySelector('#event').scrollWidth < 360]"
    ) == [360, True]
    page.locator("#classes button").nth(1).tap()
    eventually(lambda: votes(site) == [(nasty[0], nasty[0], nasty[1])])
    for path in ("/label", "/"):
        page.goto(site.url + path)
        assert page.evaluate("[window.hit, document.querySelectorAll('img, main script').length]") == [None, 0]


def test_one_of_hundreds_of_classes_is_found_by_typing(make_site, sit_down):
    names = [f"topic_{number}" for number in range(250)]
    site = make_site(labels={"classes": names, "descriptions": {"topic_77": "Lost or stolen café card"}})
    site.send("events", two_blobs(50))
    page = sit_down(site, "ana")
    for typed, keys in (
        ("stolen cafe", ["Enter"]),
        ("topic 12", ["Enter"]),
        ("topic 12", ["ArrowDown", "Enter"]),
        ("zzz", ["Enter", "Alt+s"]),
    ):
        shown(page)
        page.keyboard.type(typed)
        for key in keys:
            page.keyboard.press(key)
    eventually(lambda: [each[2] for each in votes(site)] == ["topic_77", "topic_12", "topic_120", None])


def test_a_new_class_gets_a_key(site, sit_down):
    site.send("events", two_blobs(50))
    page = sit_down(site, "ana")
    shown(page)
    page.keyboard.type("spam")
    expect(page.locator("#classes button")).to_have_text("Add the class spam")
    page.keyboard.press("Enter")
    press(page, "1")
    eventually(lambda: [each[2] for each in votes(site)] == ["spam", "spam"])


def test_numbers_are_typed_and_one_that_is_refused_brings_its_request_back(make_site, sit_down):
    site = make_site(task="regression", model={})
    site.send("events", two_blobs(50))
    page = sit_down(site, "ana")
    shown(page)
    page.keyboard.type("1,500\n")
    expect(page.get_by_role("status")).to_contain_text("not a number")
    page.locator("#typed").fill("")
    page.keyboard.type("-2.5\n")
    second = shown(page)
    page.keyboard.type("1e200\n")
    expect(page.get_by_role("alert")).to_contain_text(f"Your answer for {second} was not taken")
    assert [each[2] for each in votes(site)] == [-2.5]
    assert second in [each["id"] for each in site.ok("/v1/requests?labeller=ana&limit=4")]


def test_a_wrong_token_is_asked_for_again_and_an_empty_queue_says_why(site, sit_down):
    link, site.link = site.link, site.link + "wrong"
    page = sit_down(site, "ana")
    expect(page.get_by_role("alert")).to_contain_text("token")
    page.get_by_label("Token").fill(link.partition("=")[2])
    page.keyboard.press("Enter")
    expect(page.locator("#event")).to_contain_text("No events have come yet")
