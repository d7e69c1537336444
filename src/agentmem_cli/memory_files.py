"""A scope as text: a snapshot that has every field, and a MEMORY.md for people and agents to edit."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt

from agentmem_kv.text import JsonObject

_HEADINGS = {"fact": "Facts", "procedure": "Procedures"}
_ID = re.compile(r"\s*<!-- ([0-9a-f]{24}) -->\s*\Z")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


def _oldest_first(memories: Sequence[JsonObject]) -> list[JsonObject]:
    return sorted(memories, key=lambda memory: (memory["time"].rstrip("Z"), memory["id"]))


def snapshot_line(memory: JsonObject) -> str:
    """The scope is left out, so that a snapshot can be restored into any."""
    kept = {
        name: memory[name]
        for name in ("time", "text", *sorted(memory))
        if name != "scope" and memory[name] not in (None, [], {})
    }
    return json.dumps(kept, ensure_ascii=False).encode(errors="backslashreplace").decode()


def write_snapshot(memories: Sequence[JsonObject]) -> str:
    """One memory a line, so a change touches only its own line, and what is new comes last."""
    return "".join(f"{snapshot_line(memory)}\n" for memory in _oldest_first(memories))


def write_markdown(memories: Sequence[JsonObject]) -> str:
    """The facts and procedures that hold."""
    lines = ["# Memory"]
    holding = [
        one
        for one in _oldest_first(memories)
        if not any(map(one.get, ("superseded_by", "outdated_by", "form")))
    ]
    for kind, heading in _HEADINGS.items():
        if own := [memory for memory in holding if memory["kind"] == kind]:
            lines += ["", f"## {heading}", ""]
            lines += (
                "- " + re.sub(r"\r\n?|\n", "\n  ", one["text"].strip()) + f" <!-- {one['id']} -->"
                for one in own
            )
    return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Note:
    text: str
    kind: str
    heading: str
    # That of the memory which it was written from, if any.
    id: str


def read_markdown(text: str) -> Iterator[Note]:
    """Each list item is a note. So is each paragraph, with the code or the table that follows it."""
    lines, heading = _FRONT_MATTER.sub("", text).split("\n"), ""
    blocks = list[tuple[str, str]]()
    for token in MarkdownIt("commonmark").parse("\n".join(lines)):
        own = lines[slice(*token.map)] if token.map else []
        if token.type == "heading_open" and not token.level:
            heading = own[0].strip("# \t")
        elif token.type == "list_item_open" and token.level == 1:
            indent = len(found[0]) if (found := re.match(r"\s*\S+ ?", own[0])) else 0
            blocks.append(
                (
                    heading,
                    "\n".join(
                        [own[0][indent:], *(re.sub(rf"^ {{0,{indent}}}", "", line) for line in own[1:])]
                    ),
                )
            )
        elif own and not token.level and not token.type.endswith("list_open") and token.type != "hr":
            follows = (
                token.type != "paragraph_open"
                and blocks
                and blocks[-1][0] == heading
                and not _ID.search(blocks[-1][1])
            )
            blocks.append((heading, "\n".join([blocks.pop()[1], *own] if follows else own)))
    for heading, block in blocks:
        memory_id = found[1] if (found := _ID.search(block)) else ""
        if said := _ID.sub("", block).strip():
            kind = "procedure" if heading.lower().startswith("procedure") else "fact"
            yield Note(
                said, kind, "" if heading.title() in ("Memory", *_HEADINGS.values()) else heading, memory_id
            )
