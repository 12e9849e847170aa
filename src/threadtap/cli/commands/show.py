"""`show`: reading an exchange, a session, or one agent's conversation."""

from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.options import SOURCE_HELP, AgentName, Full, Json
from threadtap.cli.terminal import say_json_lines
from threadtap.cli.views.lines import print_lines
from threadtap.errors import ThreadtapError
from threadtap.log import log
from threadtap.wire.exchange import SideName

if TYPE_CHECKING:
    from threadtap.analysis.conversation import Conversation
    from threadtap.wire.exchange import Exchange, Side


def show(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE|AGENT",
            help=f"{SOURCE_HELP} Default: the latest session. A word that names no source is an agent's path or name.",
            show_default=False,
        ),
    ] = None,
    agent: AgentName = None,
    side: Annotated[
        SideName | None,
        typer.Option(
            help="Codex's side of the proxy, or the server's. Default: Codex's; the model's for an agent or a rollout."
        ),
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Print HTTP messages, with bodies decoded.")] = False,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Show an exchange, a session, or one agent's conversation from its task to its last answer.

    With --raw and --json nothing is shortened, and tokens are whole.
    """
    from threadtap.analysis.conversation import may_have_been_plain, usual_side
    from threadtap.cli.agent_argument import split_off_agent
    from threadtap.cli.views.conversation import agent_lines
    from threadtap.cli.views.exchange import conversation_lines, exchange_record, print_raw
    from threadtap.sources import read_exchanges

    if raw and as_json:
        raise ThreadtapError("--raw and --json are two formats; choose one")
    sources, word = split_off_agent(words or []) if agent is None else (words, None)
    name = word or agent
    deltas = raw or as_json or side is SideName.server  # Anthropic's API sends a reply's text only in deltas
    if name is None:
        exchanges = read_exchanges(sources, deltas)
        shown = [(exchange, found) for exchange in exchanges if (found := (side or usual_side(exchange)).of(exchange))]
    else:
        conversation = _conversation(sources, name, side, deltas=deltas, was_guessed=agent is None)
        if not raw and not as_json:
            print_lines(agent_lines(conversation, full))
            return
        shown = [(step.exchange, step.side) for step in conversation.steps]
        if not shown:
            raise ThreadtapError(f"the capture holds no request of {conversation.agent.label}")
    if not shown:
        raise ThreadtapError("the proxy answered that request itself, so it has no server side")
    if side is SideName.server and any(may_have_been_plain(exchange) for exchange, _ in shown):
        log.warning("a rollout does not say whether the mode `plain` changed a request, so this is what Codex sent")
    if raw:
        print_raw(found for _, found in shown)
    elif as_json:
        say_json_lines(
            exchange_record(exchange, side or _side_name(exchange, found), found) for exchange, found in shown
        )
    else:
        print_lines(conversation_lines(shown, full))


def _conversation(
    sources: list[str] | None, name: str, side: SideName | None, *, deltas: bool, was_guessed: bool
) -> "Conversation":
    from threadtap.analysis.agents import AmbiguousNameError
    from threadtap.analysis.conversation import conversation_in
    from threadtap.cli.agent_argument import why_no_source
    from threadtap.sources import open_source

    try:
        with open_source(sources) as source:
            teams = [(session, source.roots(session)) for session in source.sessions(deltas=deltas)]
        return conversation_in(teams, name, side)
    except ThreadtapError as error:
        if not was_guessed or isinstance(error, AmbiguousNameError):
            raise
        raise ThreadtapError(f"{why_no_source(name)}, and {error}") from None


def _side_name(exchange: "Exchange", side: "Side") -> SideName:
    return SideName.client if side is exchange.client else SideName.server
