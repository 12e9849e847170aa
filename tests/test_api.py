"""The public Python API, as docs/api.md describes it."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

import threadtap as api
from support.made_up import exchange
from threadtap.store.database import Store

CHECKOUT = Path(__file__).parents[1]
CAPTURES = CHECKOUT / "captures"
PAGE = CHECKOUT / "docs" / "api.md"


def modules_after(program):
    words = [sys.executable, "-c", f"import sys; {program}; print(*sys.modules)"]
    return set(subprocess.run(words, capture_output=True, text=True, check=True, cwd=CHECKOUT).stdout.split())


def test_the_examples_print_what_the_page_says(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    examples = "\n".join(re.findall(r"^```pycon\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.S | re.M))
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(examples, {}, "api", None, 0))
    assert (failed, bool(attempted)) == (0, True)


@pytest.mark.parametrize("name", api.__all__)
def test_each_public_name_is_there_and_on_the_page(name):
    assert getattr(api, name).__name__ == name
    assert name in dir(api)
    assert re.search(rf"`{name}\b", PAGE.read_text(encoding="utf-8"))


def test_importing_the_package_loads_nothing_else():
    assert {name for name in modules_after("import threadtap") if name.startswith("threadtap.")} == set()


def test_the_api_needs_neither_mitmproxy_nor_the_commands():
    program = (
        "from threadtap import *; found = redact(open_capture(['captures/translated.json', 'captures/query1.txt'])); "
        "classify(found[0]); build_tree(found); read_token('x')"
    )
    assert modules_after(program) & {"mitmproxy", "typer", "threadtap.cli"} == set()


def test_the_commands_give_the_same_answers(threadtap):
    def printed(command):
        return [orjson.loads(line) for line in threadtap(command, path, "--json").stdout.splitlines()]

    path = CAPTURES / "v2-encrypted.json"
    exchanges = api.open_capture(path)
    assert printed("tree") == [agent.as_json() for root in api.build_tree(exchanges) for agent in root.walk()]
    assert printed("classify")[0] == api.classify(exchanges[0]).as_json()


def test_a_source_as_a_notebook_names_it(monkeypatch):
    monkeypatch.setenv("HOME", str(CAPTURES))
    whole = api.open_capture(CAPTURES / "translated.json")
    assert api.open_capture("~/translated.json") == api.open_capture(CAPTURES.glob("translated.*")) == whole
    assert api.open_capture("~/translated.json#2") == [whole[1]]


def test_a_pattern_that_matches_nothing_is_not_the_latest_session():
    with Store.open(write=True) as store:
        store.add(exchange("a1"))
    assert [each.id for each in api.open_capture()] == ["a1"]
    with pytest.raises(api.ThreadtapError, match="empty"):
        api.open_capture(CAPTURES.glob("*.nothing"))


def test_a_damaged_file_warns_and_prints_nothing(tmp_path, capsys):
    (path := tmp_path / "cut.json").write_text('{"model": "m", "input": [{"role": "user", "content": "a"}, {"ro')
    with pytest.warns(UserWarning, match="cut off"):
        assert len(api.open_capture(path)) == 1
    assert capsys.readouterr() == ("", "")


def test_redact_takes_any_iterable_and_only_known_levels():
    exchanges = api.open_capture(CAPTURES / "translated.json")
    assert len(api.redact(iter(exchanges), include="messages")) == len(exchanges)
    with pytest.raises(api.ThreadtapError, match="not 'all'"):
        api.redact(exchanges, include="all")
