"""Units for a tree of values, whichever syntax it came in.

A record is headed by its JSON Pointer and its name. The lines under it have paths from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from agentmem_kv import exact_json
from agentmem_kv.text import shorten
from agentmem_retriever.tables.records import find_tables, is_keyed_records, pointer_step
from agentmem_retriever.tables.summary import summarise
from agentmem_retriever.units import fields, turns
from agentmem_retriever.units.compact import compact_form
from agentmem_retriever.units.document import NONE, Document, Layout, Source, Unit
from agentmem_retriever.units.fields import leaf_lines
from agentmem_retriever.units.identity import Names, Path
from agentmem_retriever.units.reports import add_failures
from agentmem_retriever.units.splitting import pieces, without_blobs
from agentmem_retriever.wording import counted, listed

LAYOUT = Layout(gap="", neighbour_share=0.05)
_INSIDE = ", inside "
_SMALL_CHARS = 220
_RECORD_CHARS = 320
_RUN_CHARS = 140
_INNER_CHARS = 600
_MAX_INNER_DEPTH = 4
_MAX_DEPTH = 40
_PINNED_CHARS = 200
_PAYLOAD_SHARE = 0.6
_SPEAKER_KEYS = ("role", "speaker", "sender", "from", "author", "user")
_SPEECH_KEYS = ("content", "text", "message", "value", "utterance")


@dataclass(frozen=True, slots=True)
class Position:
    parent: int = NONE
    pointer: str = ""
    # How much of the pointer the nearest record's heading has already said.
    said: int = 0
    indent: str = ""
    # The keys since that heading, as words to search.
    keys: str = ""
    depth: int = 0
    line: int = 0

    def step(self, key: str, parent: int | None = None, *, is_index: bool = False) -> "Position":
        return Position(
            self.parent if parent is None else parent,
            f"{self.pointer}/{pointer_step(key)}",
            self.said,
            self.indent,
            self.keys if is_index else f"{self.keys} {key[:200]}",
            self.depth + 1,
        )

    @property
    def place(self) -> str:
        path = self.pointer[self.said :]
        return f"{self.indent}{shorten(path, 300)}: " if path else self.indent


def read_value(source: Source, value: Any, kind: str) -> Document:
    document = Document(kind, LAYOUT, value=lambda: value, compact=lambda: compact_form(value, source))
    walker = Walker(source, document)
    walker.add(value, Position())
    document.is_text = walker.text_chars > len(source.text) * _PAYLOAD_SHARE
    if walker.payload:
        pointer, text, inner = walker.payload
        document.shape = f"{inner.shape.partition(_INSIDE)[0]}{_INSIDE}{kind}"
        document.layout, document.tables = inner.layout, inner.tables
        document.notes, document.summary = inner.notes, inner.summary
        document.payload = text if inner.payload is None else inner.payload
        document.numbers, document.readable, document.material = inner.numbers, inner.readable, inner.material
        document.beside = lambda: [*inner.beside(), *leaf_lines(value, without=text)]
        if pointer and not inner.numbers and any(unit.line for unit in inner.units):
            document.notes.append(f"Line numbers are those of the text at {pointer}.")
        return document
    tables = cache(lambda: find_tables(value))
    if walker.turns > len(document.units) // 2:
        document.layout = replace(turns.LAYOUT, gap="")
        document.shape += f", {counted(walker.messages, 'message')}"
        document.tables = tables
        return document
    if tables():
        document.tables = tables
        document.shape += f", {counted(len(tables()[0]), 'record')}"
        document.notes, document.summary = list(tables()[0].assumptions), summarise(tables())
    if isinstance(value, dict | list):
        add_failures(document, value, source.text)
    if isinstance(value, dict) and (sizes := _sizes(value, tables()[0].pointer if tables() else "")):
        document.summary.insert(min(1, len(document.summary)), listed("Sizes", sizes, 200))
    return document


def _sizes(value: dict[str, Any], records_pointer: str) -> list[str]:
    return [
        f"/{shorten(key, 60)} {counted(len(item), 'item' if isinstance(item, list) else 'key')}"
        for key, item in value.items()
        if isinstance(item, (dict, list))
        and len(item) > 5
        and not f"{records_pointer}/".startswith(f"/{key}/")
    ]


class Walker:
    def __init__(self, source: Source, document: Document) -> None:
        self._source, self._document = source, document
        # The string that is most of the original, if there is one: its pointer, its text and its document.
        self.payload: tuple[str, str, Document] | None = None
        self.messages = 0
        # The units that messages were cut into.
        self.turns = 0
        # The size of its long running texts.
        self.text_chars = 0

    def add(self, value: Any, at: Position, skip: Sequence[Path] = ()) -> None:
        if isinstance(value, str) and len(value) > _SMALL_CHARS:
            self._add_text(value, at)
        elif not isinstance(value, (dict, list)) or (not skip and _room(value, _SMALL_CHARS) >= 0):
            self._add_leaf(exact_json.dumps(value), at, fields.prior(at.pointer, value))
        elif at.depth > _MAX_DEPTH:
            self._add_leaf("(nested too deeply to show)", at)
        elif isinstance(value, list):
            self._add_items(value, at)
        elif is_keyed_records(value):
            names = Names(list(value.values()))
            for key, record in value.items():
                self.add_record(record, at.step(key), names)
        else:
            group = self._document.add(Unit("", at.parent)) if at.keys else None
            for key, item in value.items():
                if (key,) not in skip:
                    first = len(self._document.units)
                    self.add(item, at.step(key, group), [path[1:] for path in skip if path[0] == key])
                    if not at.said and at.depth < 3:
                        fields.mark_tool_words(key, self._document.units[first : first + 21])

    def add_record(self, record: Any, at: Position, names: Names) -> None:
        if isinstance(record, dict) and self._add_message(record, at):
            return None
        if not isinstance(record, (dict, list)):
            return self.add(record, at)
        if _room(record, _RECORD_CHARS) >= 0:
            return self._add_leaf(exact_json.dumps(record), at)
        named = names.of(record)
        title = ", ".join(f"{'/'.join(path)}: {exact_json.dumps(name)}" for path, name in named.items())
        place = f"{at.indent}{shorten(at.pointer, 300)} " if at.pointer else ""
        heading = self._document.add(
            Unit(title, at.parent, at.line, place or ("" if title else "…"), at.keys)
        )
        inside = Position(heading, at.pointer, len(at.pointer) + 1, at.indent + " ", "", at.depth)
        self.add(record, inside, list(named))
        return None

    def _add_leaf(self, text: str, at: Position, prior: float = 0.0) -> None:
        # Outside every record, short values are the result's status, counts and cursors.
        pinned = (
            0 < at.depth <= 2 and not at.said and len(text) <= _PINNED_CHARS and not at.pointer[-1].isdigit()
        )
        self._document.add(Unit(text, at.parent, at.line, at.place, at.keys, prior, pinned and prior == 0))

    def _add_items(self, items: list[Any], at: Position) -> None:
        if all(not isinstance(item, (dict, list)) and _room(item, _RUN_CHARS) >= 0 for item in items):
            return self._add_runs(items, at)
        names = Names(items)
        for index, item in enumerate(items):
            self.add_record(item, at.step(str(index), is_index=True), names)
        return None

    def _add_runs(self, items: list[Any], at: Position) -> None:
        texts, start, chars = [exact_json.dumps(item) for item in items], 0, 0
        for end, text in enumerate(texts, 1):
            chars += len(text) + 1
            if chars >= _RUN_CHARS or end == len(texts):
                place = at.step(f"{start}-{end - 1}" if end - start > 1 else str(start)).place
                # The key alone is no reason to show the middle of a long list.
                keys = at.keys if start == 0 or end == len(texts) else ""
                self._document.add(
                    Unit(",".join(texts[start:end]), at.parent, 0, place, keys, 0.0 if keys else -0.5)
                )
                start, chars = end, 0

    def _add_message(self, record: dict[str, Any], at: Position) -> bool:
        """A small object with a speaker and a text is a turn of a conversation."""
        if len(record) > 6:
            return False
        who = next((key for key in _SPEAKER_KEYS if exact_json.is_text(record.get(key))), None)
        what = next((key for key in _SPEECH_KEYS if exact_json.is_text(record.get(key))), None)
        if who is None or what is None or len(record[who]) > 40:
            return False
        rest = {key: item for key, item in record.items() if key not in (who, what) and item is not None}
        if _room(rest, 120) < 0 or len(record[what]) > len(self._source.text) * _PAYLOAD_SHARE:
            return False
        before = len(self._document.units)
        lead = f"{record[who]} {exact_json.dumps(rest)}: " if rest else f"{record[who]}: "
        turn = Unit(
            lead + record[what], at.parent, at.line, at.place.removesuffix(": ") + " ", speaker=record[who]
        )
        turns.add_turn(self._document, turn, len(lead))
        self.messages += 1
        self.turns += len(self._document.units) - before
        return True

    def _add_text(self, text: str, at: Position) -> None:
        if text.lstrip()[:1] in ("{", "[") and at.depth < _MAX_DEPTH:
            try:
                return self.add(exact_json.loads(text), replace(at, depth=at.depth + 1))
            except ValueError:
                pass
        if len(text) <= _INNER_CHARS or self._source.depth >= _MAX_INNER_DEPTH:
            for piece in pieces(text, _INNER_CHARS):
                self._document.add(Unit(without_blobs(piece).strip(), at.parent, at.line, at.place, at.keys))
            return None
        inner = self._source.read_inner(text)
        self.text_chars += len(text) if inner.is_text else 0
        is_payload = len(text) > len(self._source.text) * _PAYLOAD_SHARE and not self.payload
        heading = self._document.add(Unit("", at.parent, at.line, at.place.rstrip(), at.keys))
        self._document.graft(inner, heading, numbered=is_payload)
        if is_payload:
            self.payload = at.pointer, text, inner
        return None


def _room(value: Any, room: int) -> int:
    """What is left of `room` characters once the value is written. Gives up as soon as it is negative."""
    if isinstance(value, str):
        return room - len(value) - 3
    if isinstance(value, dict):
        for key, item in value.items():
            if (room := _room(item, room - len(key) - 3)) < 0:
                break
    elif isinstance(value, list):
        for item in value:
            if room < 0 or (room := _room(item, room - 1)) < 0:
                break
    return room - 4
