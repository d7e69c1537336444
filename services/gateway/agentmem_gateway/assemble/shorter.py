"""Saying a result in fewer tokens, with nothing left out that the agent could use.

Every line of a file stays byte for byte. `reply/quotes.py` undoes these forms where the model copies them.
"""

import re
from dataclasses import replace
from functools import partial
from itertools import groupby

from agentmem_gateway.conversation import catalogue, known_clients, listing
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.purpose import Material, edits_by_number
from agentmem_gateway.conversation.stored import Rendering
from agentmem_gateway.conversation.tokens import count_tokens
from agentmem_gateway.wire.message import Message, Tool, each_tool, find_tool
from agentmem_kv import exact_json
from agentmem_kv.settings import Settings

_NUMBER_EVERY = 10
# A line that starts a definition keeps its number, because agents cite those and read on from them.
_DEFINITION = re.compile(
    r"\s*(?:(?:export|default|pub(?:\(\w+\))?|async|abstract|static|final) )*"
    r"(?:def|class|fn|func|function|struct|enum|interface|trait|impl|type|fun|public|private|protected) \S"
)
_HIT = re.compile(r"([^\s:]*[./][^\s:]*):\d+:")
_CONTEXT = re.compile(r"-\d+-")
_JSON_SPACE = re.compile(r'("(?:[^"\\]|\\.)*+")| +')
# Longer data is compacted further, or becomes a view.
_MIN_JSON_TOKENS, _MAX_JSON_CHARS = 300, 12_000
# A smaller gain is not worth a result that differs from what the tool gave.
_MIN_SAVED_TOKENS = 16
# A longer result can never be shown whole.
MAX_CHARS = 2_000_000


def render(conversation: Conversation, settings: Settings) -> dict[int, Rendering]:
    """Renderings for the new results that have a shorter form, or that load tools."""
    renderings, tools, wire = {}, conversation.request.tools, conversation.wire
    may_thin = settings.line_numbers == "sparse" and not any(map(edits_by_number, each_tool(tools)))
    for position in conversation.new_results:
        node, call = conversation.nodes[position], conversation.origins[position].call
        if wire.loads_tools(node.sent):
            message = wire.with_loaded_tools(node.sent, partial(_loaded, conversation))
            renderings[position] = as_rendered(conversation, position, message)
            continue
        text, policy = node.sent.text, settings.tool_policies.get(call.name)
        if (policy and not policy.offload) or len(text) > MAX_CHARS:
            continue
        purpose, notice = conversation.purpose(position), ""
        if purpose.material is Material.HITS and not purpose.reads:
            text = group_hits(text)
        elif may_thin and listing.has_numbers(text, purpose):
            text = thin_numbers(text)
            notice = listing.THINNED if text != node.sent.text else ""
        elif not (purpose.material or purpose.reads) and node.rendering.tokens_before >= _MIN_JSON_TOKENS:
            text = tighten_json(text)
        if (text := known_clients.without_bookkeeping(text, call)) != node.sent.text:
            shorter = as_rendered(conversation, position, wire.with_text(node.sent, notice + text))
            if shorter.tokens_after <= shorter.tokens_before - _MIN_SAVED_TOKENS:
                renderings[position] = shorter
    return renderings


def as_rendered(conversation: Conversation, position: int, message: Message) -> Rendering:
    tokens = count_tokens(conversation.counter, [message])
    return replace(conversation.nodes[position].rendering, messages=[message], tokens_after=tokens)


def _loaded(conversation: Conversation, name: str) -> str:
    tool: Tool = find_tool(conversation.request.tools, name)
    is_unseen = name in conversation.head.deferred
    return catalogue.describe(tool) if is_unseen else f"The tool {name} is ready to call."


def thin_numbers(result: str) -> str:
    """A line keeps its separator. It keeps its number if it is every tenth, a definition, or an end."""
    lines, shown = listing.read_lines(result), []
    numbers = [0, *(line.number for line in lines), 0]
    for before, line, after in zip(numbers, lines, numbers[2:], strict=False):
        is_inside = before and (before, after) == (line.number - 1, line.number + 1)
        is_marked = not is_inside or line.number % _NUMBER_EVERY == 0 or _DEFINITION.match(line.text[:100])
        shown.append(f"{line.number if line.number and is_marked else ''}{line.separator}{line.text}")
    return "\n".join(shown)


def tighten_json(result: str) -> str:
    """JSON on one line loses the spaces between its values. Indented JSON keeps its layout."""
    if result[:1] not in "[{" or "\n" in result.strip() or len(result) > _MAX_JSON_CHARS:
        return result
    try:
        exact_json.loads(result)
    except ValueError:
        return result
    return _JSON_SPACE.sub(r"\1", result)


def group_hits(result: str) -> str:
    """Each file is named once, above its hits, as ripgrep does at a terminal."""
    lines = result.split("\n")
    paths = {found[1] for line in lines if (found := _HIT.match(line[:500]))}

    def path_of(line: str) -> str:
        if found := _HIT.match(line[:500]):
            return found[1]
        starts = (line[: found.start()] for found in _CONTEXT.finditer(line[:500]))
        return next((start for start in starts if start in paths), "")

    owners = [*map(path_of, lines)]
    for at in range(1, len(lines) - 1):
        if lines[at] == "--" and owners[at - 1] == owners[at + 1]:  # A gap between two places in one file.
            owners[at] = owners[at - 1]
    shown: list[str] = []
    for path, run in groupby(zip(owners, lines, strict=True), key=lambda pair: pair[0]):
        own = [line for _, line in run]
        if path and len(own) > 1:
            # The empty line keeps what follows from being taken for this file's.
            own = [path, *(line if line == "--" else line[len(path) + 1 :] for line in own), ""]
        shown += own
    return "\n".join(shown)
