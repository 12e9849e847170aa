"""An MCP server on stdio with one tool, whose name is longer than a function's may be once it has a namespace."""

import json
import sys

TOOL = "shout_this_text_back_in_capital_letters_and_nothing_else"
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def result(method, parameters):
    if method == "initialize":
        about = {"name": "loud", "version": "1"}
        return {"protocolVersion": parameters["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{"name": TOOL, "description": "Shouts.", "inputSchema": SCHEMA}]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": parameters["arguments"]["text"].upper()}]}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": result(request["method"], request.get("params"))}
            print(json.dumps(reply), flush=True)
