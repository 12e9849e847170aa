import orjson
import pytest

from support.made_up import exchange, said
from support.saved_files import raw_request, raw_response

SAMPLE = exchange(text="\x1b[2J\x9b计算", output=[said("hi")])


@pytest.fixture
def run(threadtap, tmp_path):
    (tmp_path / "query1.txt").write_bytes(raw_request(SAMPLE))
    (tmp_path / "resp1.txt").write_bytes(raw_response(SAMPLE))
    (tmp_path / "kind.jq").write_text("type")
    return lambda *arguments, **options: threadtap("transform", *arguments, cwd=tmp_path, **options)


def test_a_result_can_be_piped_into_the_next_command(run):
    first = run("fresh-request", "query1.txt").stdout
    assert "\x9b" not in first
    second = run("v2-lite-to-v1-lite", "-", "--json", stdin=first.encode()).stdout
    assert orjson.loads(second) == {"model": "made-up", "input": SAMPLE.client.request.body["input"]}


@pytest.mark.parametrize(
    ("arguments", "given"), [(["query1.txt"], "object"), (["query1.txt", "--reply"], "array"), (["resp1.txt"], "array")]
)
def test_what_a_program_is_given(run, arguments, given):
    assert run("kind.jq", *arguments).stdout == f'"{given}"\n'


def test_a_program_can_declare_its_input(run):
    assert orjson.loads(run("summarize-responses-sse", "query1.txt").stdout)["response_id"] == "resp_e1"
    assert "no request to give" in run("fresh-request", "resp1.txt", exit_code=1).stderr
