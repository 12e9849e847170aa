"""The short phrases that give a text a meaning in the protocol. Readers look for nothing else in free text."""

from threadtap.wire.items import ERRORED, NOTIFICATION_TAG
from threadtap.wire.tools import V1_NAMESPACE, V1_TOOLS, V2_NAMESPACE, V2_TOOLS

TOOLS_TAG = "<tools>"
V1_IN_SEARCH = "Multi-agent tools"
SEARCH_SOURCES = "from the following sources"
DEFERRED_TOOLS = "deferred nested tools"
V2_ROLES = ("<multi_agent_role>", "You are `/root`", "You are an agent in a team")
TURN_ABORTED = "<turn_aborted>"
SUMMARY = "Another language model started"  # stands for a compacted history
# How the messages start that Codex itself sends in the user's name.
SETTING_OPENINGS = ("<environment_context>", "<user_instructions>", "<recommended_plugins>", "# AGENTS.md")
CODEX_OPENINGS = (*SETTING_OPENINGS, "<user_shell_command>", "<skill>", TURN_ABORTED, f"<{NOTIFICATION_TAG}>", SUMMARY)
OPENINGS = (*CODEX_OPENINGS, *V2_ROLES, ERRORED)  # these count only at the start of a text
MENTIONS = (
    *(TOOLS_TAG, V1_IN_SEARCH, SEARCH_SOURCES, DEFERRED_TOOLS, V1_NAMESPACE),
    *(f"{V1_NAMESPACE}__{tool}" for tool in V1_TOOLS),
    *(f"{V2_NAMESPACE}__{tool}" for tool in V2_TOOLS),
)
