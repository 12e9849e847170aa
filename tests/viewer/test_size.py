"""Many agents, long texts and many hits, on a laptop's screen."""

from playwright.sync_api import expect

from support.made_up import exchange, said
from support.teams import START, team
from threadtap.wire.items import message

ALIKE = "You are one of thirty reviewers of the invoice parser. Read the house rules, then review only the file {}.py."


def test_thirty_agents_can_be_told_apart_and_each_is_brought_into_view(page, show):
    show(team([ALIKE.format(f"module_{number:02}") for number in range(30)]))
    rows = page.get_by_role("treeitem")
    expect(rows).to_have_count(31)
    for number, gist in enumerate(page.locator("#agents .gist").all_inner_texts()[1:]):
        assert f"module_{number:02}" in gist[:40]
    page.keyboard.press("n")
    for _ in range(28):
        page.keyboard.press("n")
    expect(page.locator("h2")).to_contain_text("worker_27")
    for shown in (rows.nth(28), page.locator("[data-call=s1-c27]"), page.locator("#axis"), page.locator("h2")):
        expect(shown).to_be_in_viewport()
    page.locator("[data-call=s1-c27]").click(trial=True)  # nothing covers it
    assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [1366, 768]


def test_a_long_task_can_be_read_to_its_end(page, show):
    task = "Many words. " * 2000 + "The very end."
    show(team([task]))
    expect(page.locator(".card.task.chosen .text")).to_have_text(task)
    page.get_by_role("treeitem").last.click()
    page.get_by_text("Whole text").click()
    expect(page.locator("#exchange details .text")).to_have_text(task)


def test_search_gives_one_hit_for_each_message_and_more_on_request(page, show):
    history, exchanges = [message("user", "Find the needles.")], []
    for turn in range(70):
        # The same message comes again under a new id, as it does after a compaction.
        items = [history[0] | {"id": f"msg_{turn}"}, *history[1:]]
        exchanges.append(exchange(f"e{turn}", items=items, output=[said(f"Needle {turn}.")], at=START + turn))
        history.append(said(f"Needle {turn}.", id=f"echo_{turn}"))
    show([*exchanges, *team(["One more needle."], "s2", "Another session.")])
    page.get_by_role("searchbox").fill("NEEDLE")
    expect(page.locator("#story")).to_contain_text("The latest 50 results. There are more.")
    expect(page.locator(".hit").first).to_contain_text("Needle 69.")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#story .note").first).to_have_text("73 results")  # with the spawn call and the task
    expect(page.locator(".hit .text", has_text="Find the needles.")).to_have_count(1)
    expect(page.locator(".hit", has_text="/root/worker_0").first).to_contain_text("Another session.")
    page.locator(".hit", has_text="Needle 3.").click()
    expect(page.locator("h2")).to_contain_text("model call e3 ")
