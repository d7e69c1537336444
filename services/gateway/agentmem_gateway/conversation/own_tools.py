"""The gateway's own MCP tools, as a model is told of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_gateway.wire.message import Tool, find_tool
from agentmem_kv import memories
from agentmem_kv.text import JsonObject

# Some clients cut a description short.
_KNOWN_BY_CHARS = 60


@dataclass(frozen=True)
class OwnTool:
    description: str
    properties: JsonObject
    required: list[str]
    read_only: bool = False
    destructive: bool = False


def _string(description: str, **more: object) -> JsonObject:
    return {"type": "string", "description": description, **more}


_SCOPE = {
    "scope": _string("Whose memories: a user, project or team. Leave it out for this connection's own.")
}
_KIND = _string(
    "fact: something true. procedure: how to do something. episode: what happened.", enum=memories.SAVED_KINDS
)
_TAGS = {"type": "array", "items": {"type": "string"}}
_FILTER = {
    "since": _string("Only from this ISO 8601 date or time on."),
    "until": _string("Only up to this ISO 8601 date or time."),
    "kind": _KIND,
    "tags": _TAGS | {"description": "Only memories with all of these tags."},
    "limit": {"type": "integer", "minimum": 1, "maximum": 100},
    **_SCOPE,
}
TOOLS = {
    "save": OwnTool(
        "Remember something for later conversations and other agents: a decision, a preference, a fact or a"
        " procedure. Write it so that it makes sense on its own. Credentials are removed.",
        {
            "text": _string("What to remember."),
            "kind": _KIND,
            "key": _string(
                "What the fact is about, such as deploy-region. A later fact with this key replaces it."
            ),
            "tags": _TAGS,
            "visibility": _string(
                "private hides it from other agents.", enum=[memories.SHARED, memories.PRIVATE]
            ),
            **_SCOPE,
        },
        ["text"],
    ),
    "search": OwnTool(
        "Search the memories of earlier conversations and of other agents. Use it before asking the user for"
        " something that they may have said already. Gives the best matches, each with its date and id.",
        {"query": _string("A question, or the words and names to look for."), **_FILTER},
        ["query"],
        read_only=True,
    ),
    "timeline": OwnTool(
        "List memories by time, the latest first. Use it to see what happened lately, on a given day, or in"
        " the session of a memory that search found.",
        {
            "session": _string("Only this session's."),
            "after": _string("The `next` of the page before."),
            **_FILTER,
        },
        [],
        read_only=True,
    ),
    "forget": OwnTool(
        "Delete one memory for good, because it is wrong or the user asks for that.",
        {"id": _string("The id that save, search or timeline gave.")},
        ["id"],
        destructive=True,
    ),
    "offload": OwnTool(
        "Store long content whole, such as a log, a table or a document. Gives a short excerpt and a mem://"
        " reference, with which recall reads any part, also in another conversation or agent.",
        {"content": _string("The text to store."), "question": _string("What the excerpt should answer.")},
        ["content"],
    ),
    "recall": OwnTool(
        "Read from content that was stored under a mem:// reference. Give ref and one other argument."
        " It also reads the team's skills, documents and code, which the ref `assets` lists.",
        {
            "ref": _string(
                "The mem:// reference, or skill:NAME, wiki:NAME or code:NAME, with /PATH for a file."
            ),
            "query": _string("What to find, in words."),
            "grep": _string("A regular expression. Gives the matching lines and their count."),
            "lines": _string("A range such as 120-180, or all."),
            "path": _string("A JSON Pointer, such as /rows/3/id."),
            "sql": _string("A SELECT over the content's records, as the table `data`. For counts and sums."),
            "offset": {"type": "integer", "description": "Go on from this character of the same answer."},
            "scope": _string("Whose assets. Leave it out for this connection's own."),
        },
        ["ref"],
        read_only=True,
    ),
}


def keeps_references(tools: Sequence[Tool], name: str) -> bool:
    """Whether the client's tool of this name is one of ours, and so must get references unexpanded.

    Clients rename MCP tools, so a tool is recognised by its description. `offload` is the exception:
    it wants the content, like any other tool.
    """
    described = find_tool(tools, name).description
    return any(
        own.description[:_KNOWN_BY_CHARS] in described
        for own_name, own in TOOLS.items()
        if own_name != "offload"
    )
