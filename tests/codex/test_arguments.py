import pytest

from threadtap.codex.arguments import Arguments, split_command
from threadtap.codex.config import setting_table


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", "-c ours"),
        ("exec hi", "-c ours exec hi"),
        ("-c a=1 exec hi", "-c a=1 -c ours exec hi"),
        ("-c a=1 exec resume -c b=2 --last", "-c a=1 exec resume -c b=2 -c ours --last"),
        ("exec -ca=1 hi", "exec -ca=1 -c ours hi"),
        ("exec --config=a=1 hi", "exec --config=a=1 -c ours hi"),
        ("exec --config a=1 -- -c b", "exec --config a=1 -c ours -- -c b"),
        ("exec -C dir --color never -", "-c ours exec -C dir --color never -"),
    ],
)
def test_our_settings_follow_the_users_last(given, expected):
    assert Arguments(given.split()).with_settings(["ours"]) == expected.split()


@pytest.mark.parametrize("words", ["-p work", "-pwork", "-p=work", "--profile work", "-p home exec --profile=work"])
def test_every_spelling_of_an_option(words):
    assert Arguments(words.split()).value("--profile") == "work"


@pytest.mark.parametrize(
    ("words", "is_exec"),
    [("e hi", True), ("-m x exec", True), ("-p exec", False), ("-- exec", False), ("resume", False)],
)
def test_a_value_is_not_a_subcommand(words, is_exec):
    assert Arguments(words.split()).is_exec == is_exec


def test_feature_switches_come_after_every_setting():
    assert Arguments(["--enable", "a", "-c", "features.a=false"]).settings == ["features.a=false", "features.a=true"]


@pytest.mark.parametrize(
    ("setting", "table"),
    [("a.b = 1", {"a": {"b": 1}}), ("a=http://h/?x=1", {"a": "http://h/?x=1"}), ('a={b="c"}', {"a": {"b": "c"}})],
)
def test_a_setting_is_toml_or_else_a_string(setting, table):
    assert setting_table(setting) == table


def test_the_program_may_be_left_out():
    assert split_command(["codex", "exec"]) == ("codex", ["exec"])
    assert split_command(["-m", "x"]) == (None, ["-m", "x"])
