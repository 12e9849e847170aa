"""What the model is told about the five V1 tools."""

from dataclasses import dataclass

from threadtap.wire.jsondata import JsonObject, as_object, as_text
from threadtap.wire.phrases import ROLE_LIST, ROLE_NAME
from threadtap.wire.tools import V1_NAMESPACE, members, parameters_of

Parameters = dict[str, tuple[str, str]]  # each one's kind and meaning

PURPOSE = "Start and steer subagents."
ITEM_FIELDS = ("type", "text", "name", "path", "image_url", "audio_url")
ITEM = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ITEM_FIELDS},
    "additionalProperties": False,
}
SCHEMAS: dict[str, JsonObject] = {
    "string": {"type": "string"},
    "boolean": {"type": "boolean"},
    "number": {"type": "number"},
    "strings": {"type": "array", "items": {"type": "string"}},
    "items": {"type": "array", "items": ITEM},
}
TYPESCRIPT = {
    "string": "string",
    "boolean": "boolean",
    "number": "number",
    "strings": "string[]",
    "items": '{ type: "text"; text: string }[]',
}
ITEMS = ("items", 'In place of message: its text in parts, each of the type "text". Other types cannot be sent.')
SPAWN_OPTIONS = {
    "agent_type": "The agent's role. Leave out for the default one.",
    "service_tier": "Another service tier for the agent. Leave out to use yours.",
    "model": "Another model for the agent. Leave out to use yours.",
    "reasoning_effort": "Another reasoning effort for the agent. Leave out to use yours.",
}
STATUS = '"running" | "interrupted" | "pending_init" | "not_found" | { completed: string | null } | { errored: string }'


@dataclass(frozen=True)
class V1Tool:
    name: str
    purpose: str
    required: Parameters
    optional: Parameters
    returns: str


TOOLS = (
    V1Tool(
        "spawn_agent",
        "Start a subagent on a task and get its id at once. It shares your working directory and runs alongside you.",
        {},
        {
            "message": ("string", "The whole task. Without fork_context the agent knows nothing else."),
            "items": ITEMS,
            "fork_context": ("boolean", "Give the agent a copy of this conversation."),
        },
        "{ agent_id: string; nickname: string }",
    ),
    V1Tool(
        "send_input",
        "Give an open agent another message. One that has finished starts a new turn.",
        {"target": ("string", "The agent's id.")},
        {
            "message": ("string", "The text to send."),
            "items": ITEMS,
            "interrupt": ("boolean", "Stop the agent's current work first."),
        },
        "{ submission_id: string }",
    ),
    V1Tool(
        "wait_agent",
        "Wait until at least one of the agents has finished, and get the answer of each that has.",
        {"targets": ("strings", "The agents' ids.")},
        {"timeout_ms": ("number", "From 10000 to 3600000; 30000 if left out. One long wait beats many short ones.")},
        f"{{ status: Record<string, {STATUS}>; timed_out: boolean }}",
    ),
    V1Tool(
        "close_agent",
        "Stop an agent that you no longer need.",
        {"target": ("string", "The agent's id.")},
        {},
        f"{{ previous_status: {STATUS} }}",
    ),
    V1Tool(
        "resume_agent",
        "Reopen a closed agent, so that it takes messages again.",
        {"id": ("string", "The agent's id.")},
        {},
        f"{{ status: {STATUS} }}",
    ),
)
NOTIFIED = "When an agent finishes, you also get its answer in a <subagent_notification> message."
CHILD_NOTE = "You are a subagent. Do the task in the last user message; your final answer goes back to its sender."
DIRECT_NOTE = f"To delegate, use the tools in the {V1_NAMESPACE} namespace, which need no search. {NOTIFIED}"


def _signature(tool: V1Tool, optional: Parameters) -> str:
    fields = [f"{name}: {TYPESCRIPT[kind]}" for name, (kind, _) in tool.required.items()]
    fields += [f"{name}?: {TYPESCRIPT[kind]}" for name, (kind, _) in optional.items()]
    return f"{V1_NAMESPACE}__{tool.name}(args: {{ {'; '.join(fields)} }})"


def _v2_spawn_parameters(v2: JsonObject) -> JsonObject:
    return next((parameters_of(member) for member in members(v2) if member.get("name") == "spawn_agent"), {})


def _roles(v2: JsonObject) -> str:
    """Each role and its purpose, the user's own among them. Codex lists them only if the user has any."""
    description = as_text(as_object(_v2_spawn_parameters(v2).get("agent_type")).get("description"))
    return description.partition(ROLE_LIST)[2]


def _optional(tool: V1Tool, v2: JsonObject) -> Parameters:
    """Both versions offer a spawn's options under the same settings."""
    if tool.name != "spawn_agent":
        return tool.optional
    offered = {name: meaning for name, meaning in SPAWN_OPTIONS.items() if name in _v2_spawn_parameters(v2)}
    if roles := _roles(v2):
        offered["agent_type"] += f" The roles are:{roles}"
    return tool.optional | {name: ("string", meaning) for name, meaning in offered.items()}


def nested_note(v2: JsonObject) -> str:
    """Stands in for V2's role instructions where the tools are called from scripts."""
    lines = [
        "To delegate, call these from a script in `exec`. ALL_TOOLS has their full descriptions.",
        *(f"- await tools.{_signature(tool, _optional(tool, v2))}: {tool.purpose}" for tool in TOOLS),
        f"spawn_agent gives {{ agent_id }}, and wait_agent gives {{ status, timed_out }}. {NOTIFIED}",
    ]
    if names := ROLE_NAME.findall(_roles(v2)):
        lines.append(f"The roles for agent_type are: {', '.join(names)}.")
    return "\n".join(lines)


def nested_tools(v2: JsonObject) -> list[JsonObject]:
    """The entries for a script's `ALL_TOOLS`."""

    def description(tool: V1Tool) -> str:
        optional = _optional(tool, v2)
        meanings = "".join(f"\n- {name}: {meaning}" for name, (_, meaning) in (tool.required | optional).items())
        declaration = f"declare const tools: {{ {_signature(tool, optional)}: Promise<{tool.returns}>; }};"
        return f"{tool.purpose}{meanings}\n\n```ts\n{declaration}\n```"

    return [{"name": f"{V1_NAMESPACE}__{tool.name}", "description": description(tool)} for tool in TOOLS]


def v1_namespace(v2: JsonObject) -> JsonObject:
    """The tools as the standard layout declares them, with native V1's parameters, types and required lists."""

    def function(tool: V1Tool) -> JsonObject:
        parameters = tool.required | _optional(tool, v2)
        properties = {name: SCHEMAS[kind] | {"description": meaning} for name, (kind, meaning) in parameters.items()}
        required = {"required": [*tool.required]} if tool.required else {}
        schema = {"type": "object", "properties": properties, **required, "additionalProperties": False}
        return {
            "type": "function",
            "name": tool.name,
            "description": tool.purpose,
            "strict": False,
            "parameters": schema,
        }

    return {"type": "namespace", "name": V1_NAMESPACE, "description": PURPOSE, "tools": [*map(function, TOOLS)]}
