"""The recall tool: its definition, the calls that the gateway makes up, and reading the model's calls."""

import json
import re
import string
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from agentmem_gateway.wire.message import Call, Message, Tool
from agentmem_gateway.wire.protocol import Request, Wire
from agentmem_kv.internal.v1.retriever_pb2 import RecallRequest, Style
from agentmem_kv.references import SCHEME
from agentmem_kv.text import JsonObject, dump_json, encode

NAME = "agentmem_recall"
_ID_ALPHABET = string.ascii_letters + string.digits
_SELECTORS = {
    "sql": "SELECT ... FROM data",
    "path": "JSON Pointer",
    "lines": "120-180, or all",
    "grep": "regex",
    "query": "what to find",
}
_SYNONYMS = {
    "reference": "ref",
    "pointer": "path",
    "line": "lines",
    "range": "lines",
    "pattern": "grep",
    "regex": "grep",
    "question": "query",
    "search": "query",
}
# Groups: the digits, a path, and a range of lines. Any other text after the digits is ignored.
_REFERENCE = re.compile(
    r"(?:mem:/*|(?=[0-9a-f]{8}))([0-9a-f]{4,64})(?:#?(/.+)|[#:?](?:lines=)?(L?\d.*)|\W.*)?",
    re.IGNORECASE | re.DOTALL,
)
_MEMBER = re.compile(rf'"(ref|offset|{"|".join(_SELECTORS)})"\s*:\s*("(?:[^"\\]|\\.)*"|\d{{1,15}})')
_SELECT = re.compile(r"\s*select\s.+\sfrom\s", re.IGNORECASE | re.DOTALL)


def free_name(tools: Sequence[Tool]) -> str:
    """The recall tool's name. It gets a number if one of the client's tools has the plain name."""
    taken = {tool.name for tool in tools}
    return NAME if NAME not in taken else next(f"{NAME}_{n}" for n in count(2) if f"{NAME}_{n}" not in taken)


def is_offered(request: Request) -> bool:
    """The tool is offered only beside the client's own tools, and only for a single answer."""
    return bool(request.tools) and request.single


def definition(wire: Wire, name: str, hint: str) -> Tool:
    """Its keys are in canonical order."""
    others = {key: {"type": "string", "description": text} for key, text in _SELECTORS.items()}
    others["offset"] = {"type": "integer", "description": "where a cut answer says to go on"}
    properties = {"ref": {"type": "string"}, **dict(sorted(others.items()))}
    description = (
        f"Read more of a result that is shown as an excerpt. Give its {SCHEME} ref and one other"
        f" argument. Other tools take a ref in place of the whole result. {hint}"
    )
    parameters = {"type": "object", "properties": properties, "required": ["ref"]}
    return wire.make_tool(name, description.rstrip(), parameters)


def made_call_id(seed: bytes) -> str:
    """Nine letters and digits, the only form that Mistral's templates accept."""
    return "".join(_ID_ALPHABET[byte % len(_ID_ALPHABET)] for byte in seed[:9])


def made_round(request: Request, seed: bytes, arguments: JsonObject, answer: str) -> list[Message]:
    """A recall call that the model did not make, and its result. This is how the gateway adds text."""
    call_id, spelled = made_call_id(seed), json.dumps(arguments, ensure_ascii=False)
    return [
        request.wire.make_call(call_id, free_name(request.tools), spelled),
        request.wire.make_result(call_id, answer),
    ]


@dataclass(frozen=True)
class RecallArguments:
    # The reference without its scheme. The model may leave it out, cut it short or write something else.
    ref: str
    selectors: dict[str, str]
    offset: int
    # The reference in its own letter case, which a path needs.
    spelled_ref: str = ""

    @property
    def names_digest(self) -> bool:
        return re.fullmatch("[0-9a-f]{4,64}", self.ref) is not None

    def request(self, style: Style, lines_tokens: int) -> RecallRequest:
        """Without a selector, it reads on from the offset. `lines_tokens` is the budget for `lines`."""
        request = RecallRequest(style=style, offset=self.offset)
        for name, text in (self.selectors or {"lines": "1-"}).items():
            setattr(request, name, encode(text))
        if "lines" in self.selectors:
            request.lines_tokens = lines_tokens
        return request


def read_arguments(call: Call) -> RecallArguments:
    """Small models get the arguments wrong in many ways. Whatever has one clear meaning is accepted."""
    values = call.values
    if not isinstance(values, dict):
        values = salvage_arguments(str(values)) or {"query": str(values or "")}
    elif isinstance(inner := values.get("properties") or values.get("arguments"), dict):
        values = inner  # The model has copied the shape of the schema, or of the call.
    given = {_SYNONYMS.get(key.lower(), key.lower()): _as_text(value) for key, value in values.items()}
    ref, fragment = given.get("ref", "").strip(" <>[]\"'`"), ""
    if found := _REFERENCE.fullmatch(ref):
        ref, fragment = found[1], found[2] or found[3] or ""
    selectors = {key: given[key] for key in _SELECTORS if given.get(key, "").strip()}
    if fragment:
        selectors.setdefault("path" if fragment.startswith("/") else "lines", fragment)
    if _SELECT.match(selectors.get("query", "")):
        selectors.setdefault("sql", selectors["query"])
    offset = re.fullmatch(r"\s*(\d{1,15})(\.0*)?\s*", given.get("offset", ""))
    return RecallArguments(ref.lower(), selectors, int(offset[1]) if offset else 0, ref)


def _as_text(value: Any) -> str:
    if value is None or value == [] or value == {}:
        return ""
    return value if isinstance(value, str) else dump_json(value)


def salvage_arguments(text: str) -> JsonObject:
    """The arguments that can still be read in broken JSON, at whatever depth they stand."""
    values: JsonObject = {}
    for key, spelling in _MEMBER.findall(text):
        with suppress(ValueError):
            values.setdefault(key, json.loads(spelling, strict=False))
    if found := re.search(r"[0-9a-fA-F]{12,64}", text):
        values.setdefault("ref", found[0])
    return values
