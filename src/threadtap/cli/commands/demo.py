"""`demo`: one delegation, encrypted and then readable."""

from threadtap.cli.options import CodexPath
from threadtap.cli.terminal import say, warn
from threadtap.errors import ThreadtapError


def demo(codex: CodexPath = None) -> None:
    """See an encrypted task turn readable, with no account or network."""
    from threadtap.analysis.tree import build_tree
    from threadtap.cli.views.tree import print_tree
    from threadtap.codex.binary import codex_version, find_codex
    from threadtap.lab.demo import rehearse, v2_model
    from threadtap.wire.exchange import Mode

    binary = find_codex(codex)
    say(f"This is the real Codex {codex_version(binary)}. The model is scripted, and nothing leaves this machine.")
    model = v2_model(binary)
    acts: dict[Mode, str] = {
        "observe": "1. Observed. Codex's V2 tools ask the server to encrypt, so the task is a Fernet token:",
        "v1": "2. Translated. The server sees V1 tools, Codex still runs V2, and the task is readable:",
    }
    for mode, caption in acts.items():
        say(f"\n{caption}\n")
        rehearsal = rehearse(binary, model, mode, warn)
        print_tree(build_tree(rehearsal.exchanges))
        if rehearsal.fault:
            raise ThreadtapError(f"the demo failed in the mode {mode}: {rehearsal.fault}")
    say("\nFor your own sessions: threadtap run -- codex")
