"""The ledger keeps up with the store by itself, and its sums equal those of the calls."""

import csv
import io
import os
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from itertools import combinations

import orjson
import pytest

from support.made_up import exchange
from support.teams import with_reply, with_usage
from threadtap import list_calls, list_sessions
from threadtap.analysis.usage import Charge
from threadtap.ledger.database import FILE_NAME, Ledger
from threadtap.ledger.plan import windows_over_time
from threadtap.ledger.selection import Selection
from threadtap.ledger.sums import GROUPINGS, Accounts
from threadtap.prices import Prices
from threadtap.store.database import Store
from threadtap.viewer.answers import Answers
from threadtap.wire.items import message
from threadtap.wire.phrases import TITLE_PROMPT

NOON = datetime.fromisoformat("2026-03-10T12:00:00+00:00").timestamp()
HOUR, DAY = 3600, 86_400
MODELS = ("gpt-5.5", "gpt-5.4-mini", "made-up")


def call(id, session="s1", *, at=NOON, folder="/work/a", read=1000, model="gpt-5.5", prompt="Go.", **fields):
    where = message("user", f"<environment_context><cwd>{folder}</cwd></environment_context>")
    made = exchange(id, session, items=[where, message("user", prompt)], at=at, duration_ms=1000, **fields)
    return with_usage(made, read, read // 2, model)


def metered(made, used, resets_at=NOON + 4 * HOUR):
    stated = {"used-percent": used, "window-minutes": 300, "reset-at": int(resets_at)}
    return with_reply(made, headers=tuple((f"x-codex-primary-{name}", str(value)) for name, value in stated.items()))


def store(*exchanges):
    with Store.open(write=True) as opened:
        opened.add_all(exchanges)


def counted():
    return [row["exchange"] for row in list_calls()]


@pytest.fixture
def rows(threadtap):
    return lambda *words, **options: [
        orjson.loads(line) for line in threadtap(*words, "--json", **options).stdout.splitlines()
    ]


def test_every_grouping_adds_up_to_its_calls():
    chance, prices, calls = random.Random(0), Prices.load(), []
    for number in range(300):
        session = f"s{number % 7}"
        thread = chance.choice([session, f"{session}-child"])
        options = {"read": chance.choice([900, 40_000, 300_000]), "model": chance.choice(MODELS)}
        place = {"thread": thread, "parent": "" if thread == session else session, "folder": f"/p{number % 7 % 3}"}
        calls.append(call(f"e{number}", session, at=NOON + number * HOUR / 2, **options, **place))
    store(*calls)
    keys = {
        "call": lambda each: {"exchange": each.id},
        "agent": lambda each: {"thread": each.turn.thread_id},
        "session": lambda each: {"session": each.session},
        "project": lambda each: {"project": f"/p{int(each.session[1]) % 3}"},
        "day": lambda each: {"day": time.strftime("%Y-%m-%d", time.localtime(each.started_at))},
        "model": lambda each: {"model": each.model.name},
    }
    with Store.open() as opened, Ledger.open(opened) as ledger:
        for by in (each for size in (1, 2, 3) for each in combinations(GROUPINGS, size)):
            tokens, costs = Counter(), Counter()
            for each in calls:
                group = tuple(pair for name in by for pair in keys[name](each).items())
                tokens[group] += each.tokens.input
                costs[group] += Charge.of(each).cost(prices) or 0
            sums = list(Accounts(ledger, Selection(), prices).sums(by))
            found = {tuple((name, each.keys[name]) for name, _ in group): each.totals for each in sums}
            assert len(sums) == len(tokens), by
            assert {group: totals.input_tokens for group, totals in found.items()} == tokens
            assert {group: totals.priced_cost for group, totals in found.items()} == pytest.approx(costs)
            assert all((totals.cost is None) is bool(totals.unpriced_models) for totals in found.values())


def test_it_follows_a_proxy_that_knows_nothing_of_it():
    with Store.open(write=True) as proxy:
        proxy.add_all([call("e1")])
        assert counted() == ["e1"]
        proxy.add_all([call("e2", at=NOON + 1), call("e3", "s2", at=NOON + 2)])
        assert counted() == ["e1", "e2", "e3"]


def older_rules(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript("UPDATE calls SET exchange = 'stale'; PRAGMA user_version = 0")


def in_the_way(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize(
    "harm",
    [
        os.unlink,
        older_rules,
        in_the_way,
        lambda path: path.write_bytes(b"x" * 5000),
        lambda path: os.truncate(path, 5000),
    ],
)
def test_it_is_made_anew(threadtap_home, harm):
    store(call("e1"))
    assert counted() == ["e1"]
    harm(threadtap_home / FILE_NAME)
    assert counted() == ["e1"]


def test_the_viewer_makes_it_anew_whichever_page_is_damaged(threadtap_home):
    store(call("e1"))
    assert counted() == ["e1"]
    path, page = threadtap_home / FILE_NAME, 4096
    whole = path.read_bytes()
    for start in range(0, len(whole), page):
        for each in threadtap_home.glob(f"{FILE_NAME}*"):
            each.unlink()
        path.write_bytes(whole[:start] + bytes(page) + whole[start + page :])
        with Store.open() as opened:
            assert [each["id"] for each in Answers(opened).answer("sessions", {})["sessions"]] == ["s1"]


def test_a_sessions_model_is_its_first():
    store(call("e1", model="gpt-5.4-mini"), call("e2", at=NOON + 5))
    assert [row["model"] for row in list_sessions()] == ["gpt-5.4-mini"]


def test_a_pruned_session_leaves_it(threadtap, threadtap_home):
    store(call("e1", "doomed", folder="/zebra", prompt="canary"), call("e2", "kept"))
    assert counted() == ["e1", "e2"]
    assert (threadtap_home / FILE_NAME).stat().st_mode & 0o077 == 0
    threadtap("prune", "doomed")
    left = b"".join(path.read_bytes() for path in threadtap_home.glob(f"{FILE_NAME}*"))
    assert [word for word in (b"doomed", b"zebra", b"canary") if word in left] == []
    assert counted() == ["e2"]


def test_a_corrected_price_corrects_the_past(threadtap_home):
    store(call("e1", model="made-up"))
    assert list_calls()[0]["cost"] is None
    (threadtap_home / "prices.toml").write_text("[made-up]\ninput = 2\ncached = 1\noutput = 10\n")
    assert list_calls()[0]["cost"] == pytest.approx((500 * 2 + 500 + 100 * 10) / 1e6)


@pytest.mark.parametrize(("zone", "days"), [("UTC", {"2026-03-10": 2}), ("JST-9", {"2026-03-10": 1, "2026-03-11": 1})])
def test_a_day_is_local(rows, zone, days):
    store(call("e1"), call("e2", at=NOON + 4 * HOUR))
    in_zone = {"env": os.environ | {"TZ": zone}}
    assert {row["day"]: row["model_calls"] for row in rows("usage", "--by", "day", **in_zone)} == days
    [row] = rows("usage", "--since", "2026-03-10", "--until", "2026-03-10", **in_zone)
    assert row["model_calls"] == days["2026-03-10"]


def test_a_project_is_its_repository(rows, threadtap, tmp_path):
    (repository := tmp_path / "repo").mkdir()
    for name in (".git", "src"):
        (repository / name).mkdir()
    store(call("e1", folder=repository), call("e2", "s2", folder=repository / "src"), call("e3", "s3", at=NOON + 1))
    by_project = rows("usage", "--since", "2026-01-01", "--by", "project")
    assert {row["project"]: row["model_calls"] for row in by_project} == {str(repository): 2, "/work/a": 1}
    assert {row["id"] for row in rows("ls", "--project", ".", cwd=repository / "src")} == {"s1", "s2"}
    assert "/work/a" in threadtap("usage").stderr


def test_a_days_last_moment_is_in_it_and_no_time_is_no_day(rows):
    store(call("e1", at=0), call("e2", at=NOON + 12 * HOUR - 0.0002))
    assert [row["day"] for row in rows("usage", "--by", "day", env=os.environ | {"TZ": "UTC"})] == [None, "2026-03-10"]


def test_the_api_takes_dates_and_times():
    store(call("e1"), call("e2", at=NOON + 3 * DAY))
    noon = datetime.fromtimestamp(NOON)
    assert [row["exchange"] for row in list_calls(since=noon, until=noon.date())] == ["e1"]


def test_a_project_that_was_deleted_is_the_same_for_every_command(rows, tmp_path):
    (git := tmp_path / "repo" / ".git").mkdir(parents=True)
    asked = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "check", "arguments": "{}"}
    store(call("e1", folder=git.with_name("src"), output=[asked]))
    assert counted() == ["e1"]
    git.rmdir()
    assert [len(rows(command, "--project", git.parent)) for command in ("ls", "usage", "activity")] == [1, 1, 1]


def test_odd_options_get_a_plain_answer(threadtap):
    store(call("e1"))
    assert "no model was called" in threadtap("usage", "--project", "~no-such-user/a").stderr
    assert "cannot be read" in threadtap("usage", "--prices", "~no-such-user/a", exit_code=1).stderr
    assert "not at work" in threadtap("ls", "s1", "--until", "2020-01-01").stderr
    assert "Go." in threadtap("search", "go", "--limit", 10**30).stdout


def test_two_logins_in_turn_each_have_their_rise(rows):
    for number, used in enumerate((10, 50, 13, 57)):
        store(
            metered(call(f"e{number}", f"s{number % 2}", at=NOON + number * HOUR), used, NOON + (4 + number % 2) * HOUR)
        )
    shares = [row["plan_share"] for row in rows("usage", "--since", "2026-01-01", "--by", "session")]
    assert [share["estimated_percent"] for [share] in shares] == [3, 7]


def test_a_spreadsheet_gets_no_formula(threadtap):
    store(call("e1", model='=HYPERLINK("x")', folder="/a,b"))
    [row] = csv.DictReader(io.StringIO(threadtap("usage", "--by", "model,project", "--csv").stdout))
    assert (row["model"], row["project"], row["input_tokens"]) == ('\'=HYPERLINK("x")', "/a,b", "1000")


def test_a_windows_rise_is_shared_out_and_a_reset_is_no_rise(rows, threadtap):
    store(
        metered(call("e1", "small"), 10),
        metered(call("e2", "small", at=NOON + HOUR), 12),
        metered(call("e3", "large", at=NOON + 2 * HOUR), 30),
        metered(call("e4", "large", at=NOON + 2 * HOUR + 1), 29),  # a reply that was overtaken
        metered(call("e5", "later", at=NOON + 5 * HOUR), 1, resets_at=NOON + 10 * HOUR),
    )
    asked = ("usage", "--since", "2026-01-01", "--by", "session")
    shares = {row["session"]: row["plan_share"] for row in rows(*asked)}
    assert shares == {
        name: [{"window_minutes": 300, "estimated_percent": percent}]
        for name, percent in (("small", 2), ("large", 18), ("later", 0))
    }
    text = threadtap(*asked).stdout
    assert "5-hour window: 1% used" in text
    assert "estimate" in text
    assert rows("status")[0]["plan"] == [{"window_minutes": 300, "used_percent": 1, "resets_at": NOON + 10 * HOUR}]
    assert "5-hour window: 1% used" in threadtap("status").stdout


def test_a_title_session_is_named_and_makes_no_id_ambiguous(rows):
    store(call("e1", "abc-1"), call("e2", "abc-2", prompt=f"{TITLE_PROMPT} …", at=NOON + 1))
    assert [row["session"] for row in rows("usage", "abc")] == ["abc-1"]
    assert [row["id"] for row in list_sessions()] == ["abc-1"]
    assert [row["title_session"] for row in rows("usage", "--since", "2026-01-01")] == [False, True]


def test_a_playback_is_no_spending(rows):
    store(call("e1"), replace(call("e2", "s2", at=NOON + 1), origin="playback"))
    assert [row["model_calls"] for row in rows("usage", "--since", "2026-01-01", "--by", "day")] == [1]
    assert [(row["cost"], row["calls_played_back"]) for row in rows("usage", "s2")] == [(0, 1)]


def test_what_was_served_in_place_of_what_was_asked(threadtap):
    asked = call("e1")
    *events, last = asked.client.reply.events
    store(with_reply(asked, events=[*events, last | {"response": last["response"] | {"model": "gpt-5.4-mini"}}]))
    for words in (["tree"], ["usage"], ["export", "--format", "md"]):
        assert "gpt-5.4-mini for gpt-5.5" in threadtap(*words).stdout, words


def test_the_plans_windows_over_time_are_told_apart_by_their_resets():
    later = NOON + 10 * HOUR
    store(
        metered(call("e1"), 10),
        metered(call("e2", at=NOON + HOUR), 30, resets_at=NOON + 4 * HOUR + 7),
        metered(call("e3", at=NOON + 2 * HOUR), 29),  # a reply that was overtaken
        metered(call("e4", "s2", at=NOON + 5 * HOUR), 1, resets_at=later),
        metered(call("e5", "s2", at=NOON + 6 * HOUR), 80, resets_at=later),
    )
    with Store.open() as opened, Ledger.open(opened) as ledger:
        first, second = windows_over_time(ledger, 0, later)
    assert (first.peaks, second.peaks[-1]) == ([(NOON, 10), (NOON + HOUR, 30)], (NOON + 6 * HOUR, 80))
    assert first.since <= NOON + 2 * HOUR < first.until <= second.since <= NOON + 6 * HOUR < second.until


def test_the_largest_losses_are_those_of_the_agents_with_the_most_tokens_first():
    for session, read in (("small", 5000), ("large", 90_000), ("middle", 20_000)):
        store(*(with_usage(call(f"{session}{n}", session, at=NOON + n), read, 0, "gpt-5.5") for n in range(2)))
    with Store.open() as opened, Ledger.open(opened) as ledger:
        accounts = Accounts(ledger, Selection(), Prices())
        misses = {row.session: row.cache_misses for row in accounts.by_agent()}
        largest = [(each.session, [each.loss]) for each in accounts.largest_losses(2)]
    assert largest == [("large", misses["large"]), ("middle", misses["middle"])]
