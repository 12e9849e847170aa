import json

import pytest

from support.made_up import exchange, said
from support.secret_corpus import corpus
from threadtap.redaction import redact_for_export
from threadtap.redaction.masks import Masks
from threadtap.store.database import Store
from threadtap.wire.items import message


def readable(text):
    return Masks().readable(text)


def test_no_secret_of_the_corpus_is_left():
    assert [case.text for case in corpus(rounds=3) if case.leaks_from(readable(case.text))] == []


def test_arguments_stay_json_and_a_second_export_changes_nothing():
    for case in corpus():
        masked = readable(case.text)
        assert readable(masked) == masked
        if case.text.startswith('{"cmd"'):
            assert json.loads(masked)["tty"] is False


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("password=ab&cd9EfGh", "password=*"),
        ('password="correct horse battery" next', 'password="*" next'),
        ('password="it\\"s plumtree" next', 'password="*" next'),
        ('password="plumtree42', 'password="*'),
        ("DB_PASSWORD   = plumtree42", "DB_PASSWORD   = *"),
        ("password:\n  plumtree42\nport: 1", "password:\n  *\nport: 1"),
        ("secret: |\n  plum tree\n  pear tree\nport: 1", "secret: |\n  *\nport: 1"),
        ("--password plumtree42 --force", "--password * --force"),
        ("curl -u app:plumtree42 host", "curl -u app:* host"),
        ("postgres://app:pl/um42tree@db", "postgres://*@db"),
        ("Cookie: a=1; sid=plumtree42", "Cookie: *"),
        ("-----BEGIN PGP PRIVATE KEY BLOCK-----\n\nplum\n=tree\n-----END PGP PRIVATE KEY BLOCK-----\nok", "*\nok"),
        ('Cookie: prefs={"a":1}; sid=plumtree42', "Cookie: *"),
        ("machine host login app password plumtree42", "machine host login app password *"),
        ("My password is plumtree42 now", "My password is * now"),
        ("数据库密码：plumtree42", "数据库密码：*"),
    ],
)
def test_what_announces_a_secret_stays(text, masked):
    assert readable(text) == masked.replace("*", "[redacted secret]")


@pytest.mark.parametrize(
    "text",
    [
        "Reset the password when the token expires, and use basic authentication.",
        "connect(password=password, token=self.token)",
        'password = os.environ["DB_PASSWORD"]',
        "def login(user: str, password: str) -> None:",
        "if not password:\n    raise ValueError",
        "token = next_token",
        "auth = base64.b64encode(raw)",
        "def connect(passwd=None):",
        "sorted(rows, key=lambda row: row.id)",
        "PASSWORD=$DB_PASSWORD API_KEY=${KEY} TOKEN=<your token>",
        "max_tokens: 100000\nPWD=/home/app/project",
        "secret:\n  name: database",
        "http://localhost:5173/@vite/client and ssh://git@example.com/repo",
        "docker run -u 1000:1000 -p 8080:80 image",
        "deploy --password-file /run/secrets/db --key ./id_rsa",
    ],
)
def test_what_only_mentions_one_stays(text):
    assert readable(text) == text


def test_a_secret_is_also_masked_where_nothing_announces_it():
    items = [said("I will try plumtree42."), message("user", "DB_PASSWORD=plumtree42"), said('"a\\nplumtree42"')]
    redacted = redact_for_export([exchange(items=items)], "text")
    assert "plumtree" not in repr(redacted.exchanges)
    assert redacted.masked_secrets == 1


def test_export_says_how_many_it_masked(threadtap):
    with Store.open(write=True) as store:
        store.add(exchange(text="password=plumtree42, --token peartree43, and password=plumtree42 again"))
    assert "masked 2 secrets" in threadtap("export", "--include", "text").stderr
    assert "masked" not in threadtap("export").stderr
