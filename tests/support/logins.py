"""Made-up logins, in the form in which Codex saves them."""

import base64
import contextlib
import json
import time

from threadtap.lab.listener import Answer, Listener, Wiring, refusal
from threadtap.lab.offline import KEY
from threadtap.lab.tls import loopback_tls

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


@contextlib.contextmanager
def accounts_backend(codex):
    """A `chatgpt_base_url`. Newer releases ask it, before any model call, where the workspace lives."""

    def respond(request):
        account = {"id": ACCOUNT, "workspace_backend_origin": origin, "account_routing_override": "NO_CONSTRAINT"}
        return Answer(body={"accounts": [account]}) if "accounts/check" in request.url else refusal("no", 404)

    context, ca_file = loopback_tls(codex.home)
    codex.environment["CODEX_CA_CERTIFICATE"] = str(ca_file)
    with Listener(respond, Wiring()).listening(tls=context) as port:
        origin = f"https://localhost:{port}"
        yield f"{origin}/backend-api/"
