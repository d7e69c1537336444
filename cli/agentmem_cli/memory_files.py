"""A scope as text: a snapshot that has every field, and a MEMORY.md for people and agents to edit."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from markdown_it import MarkdownIt

from agentmem_kv.memories import derived_id
from agentmem_kv.text import JsonObject

_HEADINGS = {"fact": "Facts", "procedure": "Procedures"}
_ID = re.compile(r"\s*<!-- ([0-9a-f]{24}) ([0-9a-f]{4}) -->\s*\Z")
_COMMENT = re.compile(r"<!--(?:(?!<!--|-->).)*-->[ \t]*$", re.DOTALL | re.MULTILINE)
_FRONT_MATTER = re.compile(r"\A---\n(?:[a-z][\w-]*:.*\n(?:[ \t].*\n)*)+---\n")
# A title that only says what the file is. Any other may be all that says "never".
_PLAIN_TITLE = re.compile(
    r"(?:(?:project|my|auto|team) )?(?:memory|memories|notes)(?: index)?|\S+\.md", re.IGNORECASE
)
# A paragraph that leads into a list.
_LEAD_IN = re.compile(r"(?s).*:[*_]*|([*_]{1,2}).*\1|.*\b(?:following|these|below)\b.*")
_LEAST_LIKENESS = 0.6
_PLACES_TRIED = 5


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
                "- "
                + re.sub(r"\r\n?|\n", "\n  ", one["text"].strip())
                + f" <!-- {one['id']} {_checksum(one['text'])} -->"
                for one in own
            )
    return "\n".join(lines) + "\n"


def _checksum(text: str) -> str:
    """It tells a line that was edited from one whose memory has changed since."""
    return derived_id(" ".join(text.split()))[:4]


@dataclass(frozen=True)
class Note:
    text: str
    kind: str
    # That of the memory which it was written from, if any.
    id: str = ""
    is_edited: bool = True


def read_markdown(text: str) -> Iterator[Note]:
    """A new note starts with its headings, which may be all that says "never" or "staging"."""
    for headings, block in _blocks(_FRONT_MATTER.sub("", text.replace("\xa0", " "))):
        kind = "procedure" if any(one.lower().startswith("procedure") for one in headings) else "fact"
        if found := _ID.search(block):
            said = block[: found.start()].strip()
            note = Note(said, kind, found[1], found[2] != _checksum(said))
        else:
            said = _COMMENT.sub("", block).strip()
            own = [one for one in headings if one.title() not in ("", "Memory", *_HEADINGS.values())]
            note = Note(": ".join([*own, said]), kind)
        if said:
            yield note


def corrections(earlier: Sequence[JsonObject], texts: Sequence[str]) -> dict[int, str]:
    """For each text that takes a memory's place, under its headings or much like it: that memory's id."""
    old, new = ([" ".join(text.split()) for text in own] for own in ([one["text"] for one in earlier], texts))
    gone, added, found = set(old) - set(new), set(new) - set(old), dict[int, str]()
    for _, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        waiting = [at for at in range(start, end) if old[at] in gone]
        for at in (at for at in range(first, last) if new[at] in added):
            if like := [one for one in waiting[:_PLACES_TRIED] if _is_correction(old[one], new[at])]:
                waiting.remove(best := max(like, key=lambda one: _likeness(old[one], new[at])))
                found[at] = earlier[best]["id"]
    return found


def _is_correction(old: str, new: str) -> bool:
    label = old.rpartition(": ")[0]
    if label or ": " in new:
        return label == new.rpartition(": ")[0]
    return _likeness(old, new) >= _LEAST_LIKENESS


def _likeness(old: str, new: str) -> float:
    return SequenceMatcher(None, old[:500], new[:500]).ratio()


def _blocks(text: str) -> list[tuple[list[str], str]]:
    """A bullet is a block. So is a paragraph, with the steps, code, table or list that belong to it."""
    lines, headings, blocks = text.split("\n"), dict[str, str](), list[tuple[list[str], str]]()
    tokens, splits_list = MarkdownIt("commonmark").parse(text), False
    for at, token in enumerate(tokens):
        own = [line.rstrip() for line in lines[slice(*token.map)]] if token.map else []
        above = [name for tag, name in headings.items() if tag != "h1" or not _PLAIN_TITLE.fullmatch(name)]
        last = blocks[-1][1] if blocks and blocks[-1][0] == above and not _ID.search(blocks[-1][1]) else ""
        if token.type == "list_item_open" and token.level == 1 and splits_list:
            indent = len(found[0]) if (found := re.match(r"\s*\S+ ?", own[0])) else 0
            rest = (re.sub(rf"^ {{0,{indent}}}", "", line) for line in own[1:])
            blocks.append((above, "\n".join([own[0][indent:], *rest])))
        elif token.level or not own or token.type == "hr":
            continue
        elif token.type == "heading_open":
            headings = {tag: name for tag, name in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[at + 1].content.rstrip(": ")
        else:
            is_opened = _LEAD_IN.fullmatch(last.strip()[-1000:]) and not any(map(_ID.search, own))
            if not (splits_list := token.type == "bullet_list_open" and not is_opened):
                follows = last and token.type != "paragraph_open"
                blocks.append((above, "\n".join([blocks.pop()[1].rstrip(), *own] if follows else own)))
    return blocks
