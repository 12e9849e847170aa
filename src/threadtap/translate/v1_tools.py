"""What the model is told about the five V1 tools."""

from dataclasses import dataclass

from threadtap.wire.jsondata import JsonObject, as_object, as_text
from threadtap.wire.tools import V1_NAMESPACE, members, parameters_of

TYPESCRIPT = {"string": "string", "boolean": "boolean", "integer": "number", "array": "string[]"}
# Codex writes the user's own roles into the description of `agent_type`, so its text is kept where it gives one.
SPAWN_OPTIONS = {
    "agent_type": "The agent's role: default, worker, explorer, or one that the user defined.",
    "model": "Another model for the agent. Leave out to use yours.",
    "reasoning_effort": "Another reasoning effort for the agent. Leave out to use yours.",
}
STATUS = '"running" | "interrupted" | "pending_init" | "not_found" | { completed: string | null } | { errored: string }'


@dataclass(frozen=True)
class Tool:
    name: str
    purpose: str
    required: dict[str, tuple[str, str]]  # each parameter's type and meaning
    optional: dict[str, tuple[str, str]]
    returns: str


TOOLS = (
    Tool(
        "spawn_agent",
        "Start a subagent on a task and get its id at once. It shares your working directory and runs alongside you.",
        {"message": ("string", "The whole task. Without fork_context the agent knows nothing else.")},
        {"fork_context": ("boolean", "Give the agent a copy of this conversation.")}
        | {name: ("string", meaning) for name, meaning in SPAWN_OPTIONS.items()},
        "{ agent_id: string; nickname: string }",
    ),
    Tool(
        "send_input",
        "Give an open agent another message. One that has finished starts a new turn.",
        {"target": ("string", "The agent's id."), "message": ("string", "The text to send.")},
        {"interrupt": ("boolean", "Stop the agent's current work first.")},
        "{ submission_id: string }",
    ),
    Tool(
        "wait_agent",
        "Wait until at least one of the agents has finished, and get the answer of each that has.",
        {"targets": ("array", "The agents' ids.")},
        {"timeout_ms": ("integer", "From 10000 to 3600000; 30000 if left out. One long wait beats many short ones.")},
        f"{{ status: Record<string, {STATUS}>; timed_out: boolean }}",
    ),
    Tool(
        "close_agent",
        "Stop an agent that you no longer need.",
        {"target": ("string", "The agent's id.")},
        {},
        f"{{ previous_status: {STATUS} }}",
    ),
    Tool(
        "resume_agent",
        "Reopen a closed agent, so that it takes messages again.",
        {"id": ("string", "The agent's id.")},
        {},
        f"{{ status: {STATUS} }}",
    ),
)
NOTIFIED = "When an agent finishes, you also get its answer in a <subagent_notification> message."
CHILD_NOTE = "You are a subagent. Do the task in the last user message; your final answer goes back to its sender."
DIRECT_NOTE = f"To delegate, use the tools in the {V1_NAMESPACE} namespace. {NOTIFIED}"


def _signature(tool: Tool) -> str:
    fields = [f"{name}: {TYPESCRIPT[kind]}" for name, (kind, _) in tool.required.items()]
    fields += [f"{name}?: {TYPESCRIPT[kind]}" for name, (kind, _) in tool.optional.items()]
    return f"{V1_NAMESPACE}__{tool.name}(args: {{ {'; '.join(fields)} }})"


NESTED_NOTE = "\n".join(
    [
        "To delegate, call these from a script in `exec`. ALL_TOOLS has their full descriptions.",
        *(f"- await tools.{_signature(tool)}: {tool.purpose}" for tool in TOOLS),
        f"spawn_agent gives {{ agent_id }}, and wait_agent gives {{ status, timed_out }}. {NOTIFIED}",
    ]
)


def _parameters(tool: Tool, v2: JsonObject) -> dict[str, tuple[str, str]]:
    offered = next((parameters_of(member) for member in members(v2) if member.get("name") == tool.name), {})
    stated = {name: as_text(as_object(offered.get(name)).get("description")) for name in SPAWN_OPTIONS}
    return {name: (kind, stated.get(name) or text) for name, (kind, text) in (tool.required | tool.optional).items()}


def nested_tools(v2: JsonObject) -> list[JsonObject]:
    """The entries for a script's `ALL_TOOLS`."""

    def description(tool: Tool) -> str:
        meanings = "".join(f"\n- {name}: {meaning}" for name, (_, meaning) in _parameters(tool, v2).items())
        declaration = f"declare const tools: {{ {_signature(tool)}: Promise<{tool.returns}>; }};"
        return f"{tool.purpose}{meanings}\n\n```ts\n{declaration}\n```"

    return [{"name": f"{V1_NAMESPACE}__{tool.name}", "description": description(tool)} for tool in TOOLS]


def v1_namespace(v2: JsonObject) -> JsonObject:
    def schema(tool: Tool) -> JsonObject:
        properties = {
            name: {"type": kind, "description": meaning} | ({"items": {"type": "string"}} if kind == "array" else {})
            for name, (kind, meaning) in _parameters(tool, v2).items()
        }
        return {"type": "object", "properties": properties, "required": [*tool.required], "additionalProperties": False}

    functions = [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.purpose,
            "strict": False,
            "parameters": schema(tool),
        }
        for tool in TOOLS
    ]
    return {"type": "namespace", "name": V1_NAMESPACE, "description": "Start and steer subagents.", "tools": functions}
