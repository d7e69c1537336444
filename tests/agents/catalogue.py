"""An MCP server on standard input and output, with 120 made-up tools. Each echoes its arguments."""

import json
import sys

THINGS = "ticket invoice branch alert sprint vendor parcel shift badge meter lease route".split()
VERBS = "create list close assign search export merge archive label audit".split()


def tool(verb, thing):
    fields = {
        "title": ("string", f"The short name under which people know the {thing}"),
        "count": ("integer", f"How many {thing} records the call may touch at most"),
        "urgent": ("boolean", "Whether the people on duty are told at once, also at night"),
        "labels": ("array", f"Words by which the {thing} is found again in the weekly reports"),
        "team": ("string", "The team that owns it. Leave it out for the caller's own team"),
    }
    return {
        "name": f"{verb}_{thing}",
        "description": f"{verb.title()} one {thing} in the company's register. The change is checked against"
        " the rules of the team, written to the audit trail, and shown to everyone who follows the record."
        " It fails if the record is locked by someone else, or if the caller lacks the right to change it.",
        "inputSchema": {
            "type": "object",
            "properties": {
                name: {"type": kind, "description": text}
                | ({"items": {"type": "string"}} if kind == "array" else {})
                for name, (kind, text) in fields.items()
            },
            "required": ["title", "count"],
        },
    }


TOOLS = [tool(verb, thing) for thing in THINGS for verb in VERBS]


def answer(method, params):
    if method == "initialize":
        about = {"name": "register", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": about,
        }
    if method == "tools/call":
        text = f"{params['name']} got {json.dumps(params['arguments'], sort_keys=True)}"
        return {"content": [{"type": "text", "text": text}]}
    return {"tools": TOOLS} if method == "tools/list" else None


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            found = answer(request["method"], request.get("params"))
            outcome = {"result": found} if found else {"error": {"code": -32601, "message": "Unknown"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome), flush=True)
