"""Editing config.toml and undoing it, on generated files of every layout."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadtap.codex.config_changes import without_changes
from threadtap.codex.config_file import BOM, ConfigFile
from threadtap.errors import ThreadtapError
from threadtap.wire.jsondata import lookup

PATH = Path("config.toml")
SECRET = "ZQXJKWZQXJKW"
OURS = {
    ("openai_base_url",): "http://127.0.0.1:8741/v1",
    ("model_providers", "corp.eu", "base_url"): "http://127.0.0.1:8741/v1",
    ("agents", "limit"): 6,
    ("features", "defer"): True,
}
PROVIDER = f"base_url = 'https://corp.example/v1', experimental_bearer_token = \"{SECRET}\""
# For each subject, the ways to write it: as lines before the first table, and as tables.
LAYOUTS = [
    [([], []), (['openai_base_url   =   "https://gateway.example/v1"  # the gateway'], [])],
    [([], []), (['model = "a"'], []), (['notes = """\n[features]\n# no comment"""'], [])],
    [
        ([f'model_providers = {{ "corp.eu" = {{ {PROVIDER} }} }}'], []),
        ([f'model_providers."corp.eu" = {{ experimental_bearer_token = "{SECRET}"}}'], []),
        ([], ['[model_providers."corp.eu"]\n  ' + PROVIDER.replace(", ", "\n  ")]),
        ([], ["[model_providers.'corp.eu']\nname = \"c\"", '[model_providers."corp.eu".http_headers]\na = "b"']),
    ],
    [
        ([], []),
        (["features.a = true", "features.b.c = 1"], []),
        (["features = {a=true}"], []),
        (["features = {}"], []),
        ([], ["[features]"]),
        ([], ["[features] # switches\na = true", "[features.b]\nc = 1"]),
        ([], ["[features.b]\nc = 1"]),
    ],
    [([], []), ([], ['[agents.one]\nd = "é"', '[agents.two]\nd = "x"']), (['agents.one.d = "x"'], [])],
    [([], []), ([], ["[[skills.config]]\na = 1", "[[skills.config]]\na = 1"])],
]


@st.composite
def config_texts(draw):
    chosen = [draw(st.sampled_from(ways)) for ways in LAYOUTS]
    keys = draw(st.permutations([line for lines, _ in chosen for line in lines]))
    tables = draw(st.permutations([table for _, each in chosen for table in each]))
    before = st.sampled_from(["", "\n", "# about the next\n", "\n# one\n# two\n", "# loose\n\n"])
    text = "\n".join(draw(before) + part for part in [*keys, *tables]) + draw(st.sampled_from(["", "\n", "\n# end"]))
    return draw(st.sampled_from(["", BOM])) + text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def meaning(config):
    """An empty table means nothing to Codex."""
    kept = {name: meaning(value) if isinstance(value, dict) else value for name, value in config.items()}
    return {name: value for name, value in kept.items() if value != {}}


def parsed(file):
    return tomllib.loads(file.text.removeprefix(BOM))


def comments(text):
    return [line.strip(BOM) for line in text.splitlines() if line.strip(BOM).startswith("#")]


@settings(max_examples=150)
@given(config_texts())
def test_any_file_gets_the_settings_and_comes_back(text):
    original = ConfigFile(PATH, text)
    edited, record = original.with_settings(OURS)
    assert {key: lookup(parsed(edited), *key) for key in OURS} == OURS
    assert meaning(without_changes(parsed(edited), record.changes)) == meaning(parsed(original))
    assert comments(edited.text) == comments(text)
    assert "\r\n" not in text or "\n" not in edited.text.replace("\r\n", "")
    assert SECRET[:3] not in record.encoded().decode()
    assert edited.without(record) == original

    addition = "\n# mine\n[projects.a]\ntrusted = true\n".replace("\n", "\r\n" if "\r\n" in text else "\n")
    restored = replace(edited, text=edited.text + addition).without(record)
    assert meaning(parsed(restored)) == meaning(parsed(original)) | {"projects": {"a": {"trusted": True}}}
    assert comments(restored.text) == [*comments(text), "# mine"]
    assert "threadtap" not in restored.text


def test_new_lines_do_not_part_a_comment_from_its_table():
    text = '#:schema s.json\nmodel = "a"\n\n# switches\n[features]\na = true\n\n# servers\n[mcp.a]\nb = 1\n'
    edited, record = ConfigFile(PATH, text).with_settings({("url",): "u", ("features", "b"): True, ("agents", "c"): 6})
    assert edited.text.replace(" # added by `threadtap enable`", "") == (
        '#:schema s.json\nmodel = "a"\nurl = "u"\n\n# switches\n[features]\na = true\nb = true\n\n'
        "# servers\n[mcp.a]\nb = 1\n\n[agents]\nc = 6\n"
    )
    assert replace(edited, text=edited.text + "# mine\n").without(record).text == text + "# mine\n"


def test_a_value_that_the_user_has_changed_and_a_key_in_our_table_stay():
    edited, record = ConfigFile(PATH, "").with_settings({("agents", "limit"): 6, ("features", "defer"): True})
    theirs = replace(edited, text=edited.text.replace("= 6", "= 3") + "mine = true\n")
    assert theirs.without(record).text == "[agents]\nlimit = 3\n\n[features]\nmine = true\n"


def test_a_file_that_was_not_there_goes_again():
    edited, record = ConfigFile(PATH, None).with_settings(OURS)
    assert edited.without(record).content is None


@pytest.mark.parametrize(
    ("text", "reason"), [("features = 1", "cannot add features.defer"), ("[[a]]\n[b]\n[[a]]\n", "in its order")]
)
def test_what_cannot_be_edited_says_why(text, reason):
    with pytest.raises(ThreadtapError, match=reason):
        ConfigFile(PATH, text).with_settings(OURS)
