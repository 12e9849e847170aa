"""Made-up logins, in the form in which Codex saves them."""

import base64
import json
import time

from threadtap.lab.offline import KEY

ACCOUNT = "acct-made-up-0001"


def _segment(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


CLAIMS = {"chatgpt_plan_type": "plus", "chatgpt_account_id": ACCOUNT}
ACCESS_TOKEN = ".".join(
    map(_segment, [{"alg": "none"}, {"exp": 4_000_000_000, "https://api.openai.com/auth": CLAIMS}, "unsigned"])
)


def log_in_with_key(home):
    (home / "auth.json").write_text(json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": KEY}))


def log_in_with_chatgpt(home):
    """Fresh, so that Codex does not try to renew it."""
    tokens = {"id_token": ACCESS_TOKEN, "access_token": ACCESS_TOKEN, "refresh_token": "none", "account_id": ACCOUNT}
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    (home / "auth.json").write_text(json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now}))
