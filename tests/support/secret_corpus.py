"""Made-up secrets in the places where people put them. `scripts/judge-secrets` scores rule sets on them."""

import base64
import json
import random
import string
from dataclasses import dataclass

ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = ["plum", "tree", "horse", "battery", "staple", "river", "candle", "orbit", "maple", "falcon", "quartz"]
NAMES = ["password", "DB_PASSWORD", "passwd", "client_secret", "SECRET_KEY_BASE", "apiKey", "MYSQL_PWD", "GH_TOKEN"]
# NAME and VALUE are filled in. Where a form quotes its value, that may have spaces.
BARE_FORMS = {
    "settings": [
        "NAME=VALUE",
        "export NAME=VALUE && make",
        "NAME   = VALUE",
        "NAME\t=\tVALUE",
        "db:\n  NAME: VALUE\n  port: 5432",
        "db:\n  NAME:\n    VALUE\n  port: 5432",
        "db:\r\n  NAME: |-\r\n    VALUE\r\n  port: 5432",
        "- name: DB_PASSWORD\n  value: VALUE",
        "Server=db;Uid=app;Pwd=VALUE;",
        "<password>VALUE</password>",
        "//registry.example/:_authToken=VALUE",
    ],
    "commands": [
        "deploy --password VALUE --force",
        "deploy --api-key=VALUE",
        "curl -u app:VALUE https://example.com",
        "curl -sSu app:VALUE https://example.com",
        "curl --user app@example.com:VALUE https://example.com",
        "mysql -h db -uapp -pVALUE shop",
        "sshpass -p VALUE ssh host",
        "docker login -u app -p VALUE registry.example",
        "redis-cli -h db -a VALUE ping",
    ],
    "URLs and headers": [
        "postgres://app:VALUE@db/shop",
        "redis://:VALUE@db:6379",
        "git clone https://app:VALUE@example.com/repo.git",
        "https://example.com/hook?access_token=VALUE",
        "Cookie: a=1; sid=VALUE",
        "curl -b 'a=1; sid=VALUE' https://example.com",
        "Set-Cookie: sid=VALUE; Path=/",
        "Authorization: Bearer VALUE",
        'curl -H "Authorization: Token VALUE" https://example.com',
        "X-Api-Key: VALUE",
    ],
}
QUOTED_FORMS = {
    "settings": ['NAME="VALUE"', "NAME = 'VALUE'", '{"NAME": "VALUE", "port": 1}', "db:\n  NAME: VALUE\n  port: 1"],
    "code": [
        'NAME := "VALUE"',
        'NAME: str = "VALUE"',
        "connect(NAME='VALUE', port=1)",
        "config['NAME'] = 'VALUE'",
        "['NAME' => 'VALUE']",
        "define('DB_PASSWORD', 'VALUE');",
        "CREATE USER app IDENTIFIED BY 'VALUE';",
        "ALTER ROLE app WITH PASSWORD 'VALUE';",
    ],
    "commands": ["deploy --password 'VALUE'", '["deploy", "--password", "VALUE"]', 'curl -u "app:VALUE" example.com'],
}
PREFIXES = {"sk-proj-": 48, "sk-ant-api03-": 60, "ghp_": 36, "glpat-": 20, "hf_": 34, "AIza": 35, "npm_": 36}
KEY_LABELS = ["RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PRIVATE KEY", "PGP PRIVATE KEY BLOCK"]


@dataclass(frozen=True)
class Case:
    group: str
    text: str
    secret: str

    def leaks_from(self, masked):
        """Whether any five characters of the secret are left, that the rest of the text does not have."""
        rest = self.text.replace(self.secret, "")
        pieces = (self.secret[at : at + 5] for at in range(len(self.secret) - 4))
        return any(piece in masked and piece not in rest for piece in pieces)


def _random(rng, length, alphabet=ALPHANUMERIC):
    return "".join(rng.choices(alphabet, k=length))


def _passwords(rng):
    yield "".join(rng.sample(WORDS, 2)) + str(rng.randrange(100))
    yield "".join(rng.sample(WORDS, 3))
    yield _random(rng, rng.randrange(10, 30))
    yield _random(rng, 2) + rng.choice("&/@#!%+=,*$(") + _random(rng, 8)


def _cases(rng):
    for forms, has_spaces in ((BARE_FORMS, False), (QUOTED_FORMS, True)):
        for group, form in ((name, form) for name in forms for form in forms[name]):
            for secret in [*_passwords(rng), *[" ".join(rng.sample(WORDS, 3))] * has_spaces]:
                yield Case(group, form.replace("NAME", rng.choice(NAMES)).replace("VALUE", secret), secret)
    keys = [prefix + _random(rng, length) for prefix, length in PREFIXES.items()]
    keys.append("AKIA" + _random(rng, 16, string.ascii_uppercase + "234567"))
    claims = ({"alg": "HS256"}, {"sub": _random(rng, 12)})
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in claims]
    keys.append(".".join([*parts, _random(rng, 43)]))
    yield from (Case("vendors' keys", f"It printed {key} and stopped.", key) for key in keys)
    for label in KEY_LABELS:
        # The short last line is not random enough to be known alone, and `gAAAAA` is how a token begins.
        body = f"{_random(rng, 20)}gAAAAA{_random(rng, 38)}\n{_random(rng, 64)}\n{_random(rng, 12)}"
        yield Case("private keys", f"-----BEGIN {label}-----\n\n{body}\n-----END {label}-----", body)


def corpus(seed=0, rounds=1):
    """Each case as it is typed, and as it stands in a call's JSON arguments."""
    rng = random.Random(seed)
    for case in (case for _ in range(rounds) for case in _cases(rng)):
        yield case
        yield Case(case.group, json.dumps({"cmd": f"cat\n{case.text}", "tty": False}), json.dumps(case.secret)[1:-1])
