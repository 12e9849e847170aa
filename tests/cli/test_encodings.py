"""Output in an encoding that lacks some of its characters."""

import os

import orjson
import pytest

from support.made_up_rollouts import child_head, head, turn, uuid7, write

PROMPT = "大小 🙂"


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_text_is_escaped_and_json_stays_utf8(threadtap, tmp_path, encoding):
    path = write(tmp_path / "r.jsonl", [head(0), *turn(1, PROMPT, "One."), child_head(3, uuid7(0)), *turn(4, "A", "B")])

    def output(*words):
        done = threadtap(*words, path, env=os.environ | {"PYTHONIOENCODING": encoding})
        return done.stdout

    if encoding == "ascii":
        assert "\\u5927\\u5c0f \\U0001f642" in output("show")
        assert "`- " in output("tree")
    assert orjson.loads(output("tree", "--json").splitlines()[0])["events"][0]["text"] == PROMPT
    assert PROMPT in output("export", "--include", "text")
