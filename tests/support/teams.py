"""Made-up teams, in the shapes that Codex's V2 sends."""

from dataclasses import replace

from support.made_up import exchange, said
from threadtap.wire.exchange import Side
from threadtap.wire.items import message, text_part
from threadtap.wire.jsondata import to_json
from threadtap.wire.phrases import ROUTING_TEMPLATE

START = 1e9


def mail(kind, sender, recipient, text):
    header = ROUTING_TEMPLATE.format(kind=kind, recipient=recipient, sender=sender)
    return {"type": "agent_message", "author": sender, "recipient": recipient, "content": [text_part(header + text)]}


def spawn(name, task):
    arguments = to_json({"task_name": name, "message": task})
    names = {"id": f"fc_{name}", "call_id": f"call_{name}", "name": "spawn_agent", "namespace": "collaboration"}
    return {"type": "function_call", **names, "arguments": arguments}


def child(number, task, session="s1"):
    items = [mail("NEW_TASK", "/root", f"/root/worker_{number}", task)]
    thread, at = f"{session}-thread-{number}", START + 1 + number
    output = [said(f"Answer {number}.")]
    return exchange(
        f"{session}-c{number}",
        session,
        items=items,
        output=output,
        thread=thread,
        parent=session,
        at=at,
        duration_ms=500,
    )


def team(tasks, session="s1", prompt="Share out the work."):
    """A root that spawns a child for each task, then each child's one call."""
    spawns = [spawn(f"worker_{number}", task) for number, task in enumerate(tasks)]
    root = exchange(
        f"{session}-root", session, items=[message("user", prompt)], output=spawns, at=START, duration_ms=500
    )
    return [root, *(child(number, task, session) for number, task in enumerate(tasks))]


def with_reply(original, **fields):
    return replace(original, client=Side(original.client.request, replace(original.client.reply, **fields)))


def with_body(side, **fields):
    return replace(side, request=replace(side.request, body=side.request.body | fields))


def with_usage(original, read, cached, model="made-up"):
    *events, completed = original.client.reply.events
    usage = {"input_tokens": read, "input_tokens_details": {"cached_tokens": cached}, "output_tokens": 100}
    counted = with_reply(original, events=[*events, completed | {"response": completed["response"] | {"usage": usage}}])
    return replace(counted, client=with_body(counted.client, model=model))
