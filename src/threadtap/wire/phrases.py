"""Codex's marker phrases: the short texts that give a message a meaning in the protocol.

Readers look for nothing else in free text, so a release of Codex that changes its wording is supported here.
"""

import re

# Codex's own marks on a message. Only the built-in provider gets them, and only from newer releases.
MARKS = "internal_chat_message_metadata_passthrough"
PART_KINDS = "content_item_kinds"  # one for each part of the content
PART_ORIGINS = "content_item_metadata"  # the same
CREATE_TIME = "create_time"  # from the releases that also state kinds
USER_KINDS = "user."  # how the kinds start of what the user gave
USER_TEXT_KIND = "user.text"
UNKNOWN_KIND = "unknown"
NOTIFICATION_KIND = "multi_agent.subagent_notification"
V2_INSTRUCTION_KINDS = ("multi_agent.role_instructions", "multi_agent.mode_instructions")
V2_ORIGIN = "collaboration"
TOOLS_KIND = "tools.deferred_namespaces"

# Messages between agents.
ROUTING_OPENING = "Message Type: "
ROUTING_TEMPLATE = ROUTING_OPENING + "{kind}\nTask name: {recipient}\nSender: {sender}\nPayload:\n"
ROUTING_HEADER = re.compile(r"Message Type: (\w+)\nTask name: (.*)\nSender: (.*)\nPayload:\n?")
TASK_KINDS = ("NEW_TASK", "FOLLOWUP_TASK")  # the message types in that header
FINAL_ANSWER = "FINAL_ANSWER"
JSON_MAIL = '{"author":'  # releases such as 0.130 deliver mail as JSON in an assistant's message
ERRORED = "Agent errored: "
ERROR_ADVICE = "\n\nThis agent's turn failed."
SPAWNED_KINDS = ("thread_spawn", "collab_spawn")  # as a turn's metadata and as a header name a spawned child
NOTIFICATION_TAG = "subagent_notification"

# Tools and instructions.
TOOLS_TAG = "<tools>"
TOOLS_LISTING = "<tools>\nDeferred tool namespaces:\n"  # then a line for each, and the closing tag
V1_IN_SEARCH = "Multi-agent tools"
SEARCH_SOURCES = "from the following sources"
DEFERRED_TOOLS = "deferred nested tools"
MODEL_SWITCH_TAG = "<model_switch>"  # encloses the base prompt of the model that a thread has changed to
ROLE_TAG = "<multi_agent_role>"
MODE_TAG = "<multi_agent_mode>"  # says whether to delegate unasked
V2_ROLES = (ROLE_TAG, "You are `/root`", "You are an agent in a team")
V3_ROLE = "`stop_agent`"  # in the role instructions of a V3 root and of its children
UNTAGGED_ROLE = "collaboration tools cannot be called"  # in the role instructions of releases without the tag
ROLE_LIST = "Available roles:"  # in the description of `agent_type`
ROLE_NAME = re.compile(r"^(\S[^\n:]*): (?:\{|no description)$", re.MULTILINE)

# How the messages start that Codex itself sends in the user's name.
TURN_ABORTED = "<turn_aborted>"
REVIEW_TAG = "<user_action>"  # the result of /review
SUMMARY = "Another language model started"  # stands for a compacted history
SETTING_OPENINGS = ("<environment_context>", "<user_instructions>", "<recommended_plugins>", "# AGENTS.md")
CODEX_OPENINGS = (
    *SETTING_OPENINGS,
    *("<user_shell_command>", REVIEW_TAG, "<skill>", "<hook_prompt", "<codex_internal_context", "<goal_context>"),
    *("<agent_message_board_notification>", "<guardian_context_omission>", "<user_verification_notice>"),
    *(TURN_ABORTED, f"<{NOTIFICATION_TAG}>", SUMMARY),
)

# The heading of a script's output.
SCRIPT_FAILED = "Script failed"
SCRIPT_TERMINATED = "Script terminated"
SCRIPT_OUTPUT = "\nOutput:\n"
SCRIPT_ERROR = "Script error:\n"
SCRIPT_RUNNING = re.compile(r"Script running with cell ID (\S+)")
WALL_TIME = re.compile(r"(?<=\nWall time )[\d.]+(?= seconds\n)")

# In the error that ends a turn in a rollout.
INCOMPLETE_REPLY = "Incomplete response returned"
ENDED_EARLY = "before response.completed"

# In the errors of V2's tools.
LIMIT_REACHED = "limit reached"
AGENT_NOT_FOUND = "not found"
CUT_OUTPUT = re.compile(r"…\d+ \w+ truncated…")  # in the middle of any output that is too long
CALL_ABORTED = "aborted"  # starts the output of any call that the user interrupted
WAIT_BOUND = re.compile(r"timeout_ms must be at (?:least|most) (\d+)")

# Codex's reviewer of approvals, which gets its parent's history as text, an entry in each part of a message.
REVIEWER_KIND = "guardian"
TRANSCRIPT_START = re.compile(r">>> TRANSCRIPT (?:DELTA )?START\n")
TRANSCRIPT_END = re.compile(r">>> TRANSCRIPT (?:DELTA )?END\n")
TRANSCRIPT_ENTRY = re.compile(r"\n?\[(?P<number>\d{1,9})\] (?P<entry>.*)\n", re.DOTALL)
CUT_ENTRY = '<truncated omitted_approx_tokens="'  # in a job's JSON no script can spell it, for the bare quote
TOOL_ENTRY = re.compile(r"tool (?P<tool>\S+) (?P<way>call|result): (?P<text>.*)", re.DOTALL)
ANSWER_ENTRY = re.compile(r"assistant: Agent message from \S+\nMessage Type: FINAL_ANSWER\n")
PLANNED_ACTION = re.compile(r"\nPlanned action JSON:\s*(\{\n.*?\n\})", re.DOTALL)

# In the outputs of the shell tools and of `apply_patch`. The first two count only above the output's `Output:` line.
EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})$", re.MULTILINE)
PROCESS_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
WAS_ABORTED = re.compile(r"(?:Wall time: .*\n)?aborted")
ABORTED_AFTER = re.compile(r"Wall time: (\d{1,9}\.?\d*) seconds\naborted|aborted by user after (\d{1,9}\.?\d*)s")
UNSUPPORTED_CALL = ("unsupported call", "unsupported custom tool call")
PATCH_SECTION = re.compile(r"^\*\*\* \w+ File: .*\n(?:(?!\*\*\* (?:\w+ File:|End Patch)).*\n)*", re.MULTILINE)
PATCHED_FILES = re.compile(r"^Success\. Updated the following files:\n((?:[AMD] .+\n?)*)", re.MULTILINE)
PATCH_REFUSED = re.compile(r"apply_patch verification failed: |patch rejected: ")
PATH_OF_FAILED_PATCH = re.compile(r"Failed to (?:find .{1,999}? in|read[ a-z]{0,20}) ((?:/|\w:).*?)(?::\s|$)", re.M)
COMMAND_REFUSED = re.compile(r"exec_command failed(?: for `(.*?)`)?: ", re.DOTALL)
ESCALATION_REFUSED = re.compile(r"approval policy is .{1,200}; reject command")
ARGUMENTS_REFUSED = "failed to parse function arguments: "
PATCH_HEADING = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): (.+?)\s*$", re.MULTILINE)
WORKING_FOLDER = re.compile(r"<cwd>(.+?)</cwd>")  # in the environment context
ATTEMPTED_CALLS = "executed_tool_calls"  # among the marks of a script's output, with `executed_tool_call_metadata`
ALL_CALLS_LISTED = "tool_calls_complete"

# Among a turn's metadata.
GOAL_TRIGGER = "goal"  # of a turn that a goal has started by itself; newer releases only
REVIEW_KIND = "review"  # of the thread that the user's /review starts

# The hidden session in which the TUI has a model name the user's session.
TITLE_SOURCE = "thread_title"
TITLE_PROMPT = "Generate a concise, single-line task title"

# These count only at the start of a text. Redaction keeps which one a text began with.
OPENINGS = (*CODEX_OPENINGS, *V2_ROLES, ERRORED, SCRIPT_FAILED, *UNSUPPORTED_CALL)
