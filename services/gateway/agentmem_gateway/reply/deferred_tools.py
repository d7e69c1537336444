"""The model's use of tools whose schemas are not in the head: asking for one, and calling one."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from jsonschema import validators
from jsonschema.exceptions import best_match
from referencing import Registry

from agentmem_gateway.conversation import catalogue
from agentmem_gateway.conversation.recall_tool import RecallArguments
from agentmem_gateway.conversation.tool_schema import Schema
from agentmem_gateway.reply.window import Answer, Window
from agentmem_gateway.wire.message import Call, Tool, each_tool, find_tool
from agentmem_kv import exact_json
from agentmem_kv.text import shorten

_DESCRIBED = 3
_NAMED = 15
# The gateway evaluates no pattern that a server wrote, because one may take very long.
_UNCHECKED = ("pattern", "patternProperties")


def answer_recall(window: Window, arguments: RecallArguments) -> Answer | None:
    """None if the recall call does not ask for a tool."""
    tools = {tool.name: tool for tool in each_tool(window.conversation.request.tools) if tool.name}
    deferred = {name: tools[name] for name in sorted(window.conversation.head.deferred)}
    if not deferred or not arguments.ref.startswith(catalogue.PREFIX):
        return None
    name = arguments.spelled_ref[len(catalogue.PREFIX) :].strip(" /")
    if name in tools:
        return Answer(catalogue.describe(tools[name]))
    found = catalogue.search(deferred.values(), " ".join([name, *arguments.selectors.values()]))
    if not found:
        return Answer(f"No tool matches. All {len(deferred)} are named in your list of tools.")
    lines = [catalogue.describe(tool) for tool in found[:_DESCRIBED]]
    if others := found[_DESCRIBED : _DESCRIBED + _NAMED]:
        lines.append(f"Other matches: {', '.join(tool.name for tool in others)}")
    return Answer("\n\n".join(lines))


def typed(window: Window, call: Call) -> Call:
    """Without a schema, some of vLLM's parsers give every argument as text. This gives each its type."""
    conversation = window.conversation
    if call.name not in conversation.head.deferred or not isinstance(call.values, dict):
        return call
    values = exact_json.loads(call.arguments or "{}")
    mended = exact_json.dumps(
        _typed(values, Schema.for_tool(conversation.request.tools, call.name)), spaced=True
    )
    is_same = mended == exact_json.dumps(values, spaced=True)
    return call if is_same else conversation.wire.with_arguments(call, mended)


def _typed(value: Any, schema: Schema) -> Any:
    types = set() if schema.takes_any_type() else schema.types()
    if exact_json.is_text(value) and types and "string" not in types:
        spelled = {"True": "true", "False": "false", "None": "null"}.get(value.strip(), value)
        with suppress(ValueError):
            value = exact_json.loads(spelled)
    elif isinstance(value, exact_json.Number | bool) and types - {"null"} == {"string"}:
        return exact_json.dumps(value)
    if isinstance(value, dict):
        return {key: _typed(item, schema.member(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, schema.item(index)) for index, item in enumerate(value)]
    return value


def hold(window: Window, call: Call) -> Answer | None:
    """The schema, for a call that does not fit it. Once the model has seen the schema, its client judges."""
    conversation = window.conversation
    if call.name not in conversation.head.deferred:
        return None
    heading, tool = catalogue.heading(call.name), find_tool(conversation.request.tools, call.name)
    if any(heading in message.text for message in (*window.hidden, *window.prompt.messages)):
        return None
    fault = _fault(call, tool)
    return Answer(f"Not run: {shorten(fault, 300)}.\n{catalogue.describe(tool)}") if fault else None


def _fault(call: Call, tool: Tool) -> str:
    schema = tool.parameters or {}
    if not isinstance(call.values, dict):
        return "the arguments are not a JSON object"
    known = schema.get("properties")
    has_more = schema.keys() & {"allOf", "anyOf", "oneOf", "$ref", "patternProperties"}
    is_closed = (
        isinstance(known, dict) and schema.get("additionalProperties", False) is False and not has_more
    )
    if unknown := [name for name in call.values if is_closed and name not in (known or ())]:
        return f"the tool has no argument {unknown[0]!r}"
    try:
        lenient = json.loads(json.dumps(schema), object_pairs_hook=_without_patterns)
        # An empty registry keeps the validator from fetching a `$ref` that is a URL.
        validator = validators.validator_for(lenient)(lenient, registry=Registry())
        error = best_match(validator.iter_errors(call.values))
    except Exception:  # A server's schema can be broken in any way. Its own tool then judges the call.
        return ""
    return f"{error.json_path}: {error.message}".removeprefix("$: ").removeprefix("$.") if error else ""


def _without_patterns(members: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """A member called "pattern" that holds a schema is an argument's, and stays."""
    return {
        key: value
        for key, value in members
        if key not in _UNCHECKED or (key == "pattern" and isinstance(value, dict))
    }
