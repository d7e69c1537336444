"""Large catalogues of tools: which are listed briefly, and how the model gets their schemas."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from agentmem_gateway.wire.message import Tool, each_tool
from agentmem_gateway.wire.protocol import Wire
from agentmem_kv import exact_json
from agentmem_kv.text import shorten

PREFIX = "tool:"
HINT = (
    f'Some tools are listed without their arguments. Get those with the ref "{PREFIX}NAME", or find a tool'
    f' with the ref "{PREFIX}" and a query. Then call the tool by its own name.'
)
# Without this, an engine that decodes by the schema would allow no argument at all.
_ANY_ARGUMENTS = {"type": "object", "additionalProperties": True}
# Claude Code and Codex mark an MCP server's tools. Other clients only put the server's name first.
_MARKED = "mcp__"
_FIRST_WORD = re.compile(r"[^\W_]+(?=[_.-])")
_SERVER_TOOLS = 5
_OWN_VERBS = frozenset("read write edit list search find run view file".split())
_SEARCHES_TOOLS = re.compile(r"tool.?search|search.?tool", re.IGNORECASE)
_BRIEF_WORDS = 8
_BRIEF_SHARE = 0.28
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W_a-z]+")


def loaded_by_client(tools: Sequence[Tool]) -> list[Tool]:
    """The tools that the client's own search loads. Their schemas go where they are loaded."""
    can_search = any(_SEARCHES_TOOLS.search(tool.name) and not tool.loads_late for tool in tools)
    return [tool for tool in tools if tool.loads_late and can_search]


def from_servers(tools: Sequence[Tool]) -> list[Tool]:
    """The functions that come from MCP servers, and not from the client itself."""
    functions = [tool for tool in each_tool(tools) if tool.name and tool.parameters is not None]
    if marked := [tool for tool in functions if tool.name.startswith(_MARKED)]:
        return marked
    loose = [tool for tool in tools if tool.parameters is not None]
    servers = {tool.name: found[0] for tool in loose if (found := _FIRST_WORD.match(tool.name))}
    sizes = Counter(name for name in servers.values() if name.lower() not in _OWN_VERBS)
    return [tool for tool in loose if sizes[servers.get(tool.name, "")] >= _SERVER_TOOLS]


def listed_briefly(
    wire: Wire, tools: Sequence[Tool], deferred: Sequence[Tool], count: Callable[[Sequence[Tool]], int]
) -> list[Tool]:
    """A deferred tool stays in the list, because some of vLLM's parsers drop a call to an unlisted name."""
    allowed_tokens = count(deferred) * _BRIEF_SHARE
    for describe in (_summary_and_arguments, _summary):
        brief = {tool.name: stub(wire, tool, describe(tool)) for tool in deferred}
        if count([*brief.values()]) <= allowed_tokens:
            break
    return [
        wire.with_members(tool, [brief.get(member.name, member) for member in tool.members])
        if tool.members
        else brief.get(tool.name, tool)
        for tool in tools
    ]


def stub(wire: Wire, tool: Tool, description: str = "") -> Tool:
    return wire.with_definition(tool, description, _ANY_ARGUMENTS)


def _summary(tool: Tool) -> str:
    sentence = re.split(r"[.!?]\s|[\n。]", tool.description.strip()[:300])[0]
    return shorten(" ".join(sentence.split()[:_BRIEF_WORDS]), 12 * _BRIEF_WORDS)


def _summary_and_arguments(tool: Tool) -> str:
    required = (tool.parameters or {}).get("required")
    names = ", ".join(map(str, required)) if isinstance(required, list) else ""
    return f"{_summary(tool)} ({names}, ...)" if names else _summary(tool)


def describe(tool: Tool) -> str:
    """The whole definition, as the model reads it."""
    schema = exact_json.dumps(tool.parameters or {})
    return f"{heading(tool.name)}\n{tool.description}\nArguments: {schema}"


def heading(name: str) -> str:
    return f"[The tool {name}. Call it by this name.]"


def search(tools: Collection[Tool], query: str) -> list[Tool]:
    """The tools that hold words of the query, the best first. A word in the name counts twice."""
    held = [(_words(tool.name), _words(tool.description[:2000])) for tool in tools]
    scores = [0.0] * len(held)
    for word in _words(query[:2000]):
        counts = [2 * (word in name) + (word in description) for name, description in held]
        if holders := sum(map(bool, counts)):
            weight = math.log(1 + len(held) / holders)
            scores = [score + count * weight for score, count in zip(scores, counts, strict=True)]
    ranked = sorted(zip(scores, tools, strict=True), key=lambda pair: -pair[0])
    return [tool for score, tool in ranked if score]


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)}
