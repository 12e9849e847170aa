"""The page as a whole: as the commands give it, and what it keeps out."""

import random
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from support.proxy import listening
from threadtap import open_capture
from threadtap.lab.delegator import TASK
from threadtap.viewer.page import offline_page
from threadtap.wire.events import response_events
from threadtap.wire.exchange import Exchange, Reply, Request, Side
from threadtap.wire.items import message

CAPTURES = Path(__file__).parents[2] / "captures"
VISIT = """async (places) => {
  const panels = [];
  for (const place of places) {
    location.hash = place;
    await new Promise((done) => addEventListener("hashchange", () => setTimeout(done), { once: true }));
    for (const fold of document.querySelectorAll("details")) fold.open = true;
    await new Promise((done) => setTimeout(done));
    panels.push(document.querySelectorAll("[role=tabpanel]:not(:has(img))").length);
  }
  return panels;
}"""


@pytest.fixture(params=["live", "offline"])
def address(request, threadtap, tmp_path):
    source = CAPTURES / "translated.json"
    if request.param == "offline":
        threadtap("export", source, "--include", "messages", "-o", path := tmp_path / "page.html")
        yield path.as_uri()
    else:
        with listening("view", source, "--no-open") as viewer:
            yield viewer.url


def test_a_translated_session_by_mouse_and_keys(page, address):
    page.goto(address)
    panel = page.get_by_role("tabpanel")
    expect(page.get_by_role("treeitem")).to_have_count(2)
    expect(page.locator(".arrow.task")).to_have_count(1)
    expect(page.locator(".card.task")).to_contain_text(TASK)
    expect(panel).to_contain_text(TASK)
    expect(page.locator(".call")).to_have_count(3)
    page.keyboard.press("b")
    expect(page.locator(".call.step").first).to_be_visible()
    page.keyboard.press("b")
    page.locator(".call").last.click()
    for key, text in zip(
        "234567",
        (
            "encrypted marker",
            "is the namespace collaboration",
            "reasoning",
            "response.completed",
            "The server",
            "added item",
        ),
        strict=True,
    ):
        page.keyboard.press(key)
        expect(panel).to_contain_text(text)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("h2")).to_contain_text("/root/work_out")
    page.keyboard.press("j")
    expect(page.locator(".card.chosen")).to_contain_text("prompt")
    page.keyboard.press("/")
    page.keyboard.type("NUMBER only")
    expect(page.locator("#story mark").first).to_have_text("number")
    page.keyboard.press("Escape")
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")


def test_only_the_printed_address_opens_it():
    with listening("view", CAPTURES / "translated.json", "--no-open") as viewer:
        url, root = viewer.url.partition("#")[0], f"http://127.0.0.1:{viewer.port}/"
        assert [httpx.get(url + route).status_code for route in ("", "sessions", "exchange?id=x")] == [200, 200, 400]
        assert {httpx.get(root + route).status_code for route in ("", "sessions", "wrong/sessions", "é/")} == {403}
        for headers in ({"host": f"example.test:{viewer.port}"}, {"origin": "http://example.test"}, {"origin": "null"}):
            assert httpx.get(url + "sessions", headers=headers).status_code == 403


def test_captured_text_stays_text(page, tmp_path):
    hostile = '</script><!--<script>document.title="x"</script><img src=x onerror=alert(1)>{data}"\']'
    body = {"model": hostile, "input": [message("user", hostile)], "tools": [{"type": "function", "name": hostile}]}
    reply = Reply(200, ((hostile, hostile),), response_events(hostile, [message("assistant", hostile)]), hostile)
    exchange = Exchange(hostile, hostile, 1, Side(Request(body=body), reply))
    (path := tmp_path / "page.html").write_text(offline_page([exchange], hostile), encoding="utf-8")
    page.goto(path.as_uri())
    expect(page.locator(".card.prompt .text")).to_have_text(hostile)
    for key in "1234567":
        page.keyboard.press(key)
        assert (page.locator("img").count(), page.locator("script").count(), page.title()) == (0, 2, "threadtap")


def test_a_page_does_not_repeat_the_history():
    def size(turns):
        items = [message("user", f"{turn} {'word ' * 200}") for turn in range(turns)]
        first = Exchange("", "s", 1, Side())
        sides = (Side(Request(body={"input": items[: turn + 1]})) for turn in range(turns))
        return len(offline_page([replace(first, id=str(turn), client=side) for turn, side in enumerate(sides)], ""))

    assert size(200) < 11 * size(20)


def with_odd_values(value, rng):
    """A copy in which about one value in twenty has a type or a content that no reader expects."""
    if rng.random() < 0.05:
        return rng.choice([None, 0, True, "", "x", [], [None], {}, {"tag": "img", "toString": 1}])
    if isinstance(value, dict):
        return {key: with_odd_values(member, rng) for key, member in value.items()}
    return [with_odd_values(member, rng) for member in value] if isinstance(value, list) else value


def test_odd_values_anywhere_in_a_capture_break_no_tab(page, tmp_path):
    rng = random.Random(1)

    def odd(side):
        body = {key: with_odd_values(value, rng) for key, value in side.request.body.items()}
        events = [{key: with_odd_values(value, rng) for key, value in event.items()} for event in side.reply.events]
        return Side(replace(side.request, body=body), replace(side.reply, events=events))

    exchanges = [
        replace(each, id=f"{copy}{each.id}", client=odd(each.client), rewritten=each.rewritten and odd(each.rewritten))
        for copy in range(3)
        for each in open_capture(CAPTURES / "translated.json")
    ]
    (path := tmp_path / "page.html").write_text(offline_page(exchanges, ""), encoding="utf-8")
    page.goto(path.as_uri())
    tabs = ["conversation", "tools", "classification", "tokens", "events", "sides", "diff"]
    places = [f"#{each.session}/{each.id}?tab={tab}" for each in exchanges for tab in tabs]
    assert page.evaluate(VISIT, places) == [1] * len(places)
