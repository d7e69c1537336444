"""Lines that the prompt shows already are not shown again. One line points to them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from posixpath import basename

from agentmem_gateway.assemble.shorter import MAX_CHARS, as_rendered
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.listing import Line
from agentmem_gateway.conversation.purpose import Material
from agentmem_gateway.conversation.stored import Pointer, Rendering
from agentmem_kv.references import omission
from agentmem_kv.settings import Settings
from agentmem_kv.text import shorten

# The first and the last line of a run stay, so that the model can find the place.
# A file is quoted in edits, so it is broken up less readily than what a program printed.
_MIN_FILE_LINES = 12
_MIN_OUTPUT_LINES = 5
_MIN_SAVED_CHARS = 120
# A model that reads so few lines is looking at them closely.
_CLOSE_LOOK_LINES = 40
# A program ends with its verdict, which is always shown.
_VERDICT_LINES = 3
# Shorter lines, such as a closing bracket, stand in too many places to start a search from.
_ANCHOR_CHARS = 16
_PLACES_TRIED = 6
# A file is being edited while one of this many of the latest calls has changed it.
_RECENT_CALLS = 30
_ANY_NUMBER = re.compile(r"^ *\d{1,7}(?:\t|→|: ?| ?[|│] ?)", re.MULTILINE)


@dataclass(frozen=True)
class _Run:
    """Lines of a new result that equal those of an earlier result from `source_start` on."""

    span: range
    source: int
    source_start: int


class _Shown:
    """The lines that the prompt's results show, as far as new results might repeat them."""

    def __init__(self, wanted: set[str]) -> None:
        self._wanted = wanted
        self._lines: dict[int, list[str | None]] = {}
        self._places = defaultdict[str, list[tuple[int, int]]](list)

    def add(self, position: int, result: str, pointers: Sequence[Pointer]) -> None:
        lines: list[str | None] = [*_ANY_NUMBER.sub("", result).split("\n")]
        if self._wanted.isdisjoint(lines):
            return
        for pointer in pointers:
            lines[pointer.span.start : pointer.span.stop] = [None] * len(pointer.span)
        self._lines[position] = lines
        for at, line in enumerate(lines):
            if line and line in self._wanted:
                self._places[line].append((position, at))

    def runs(self, lines: Sequence[str], min_lines: int) -> Iterator[_Run]:
        """From the top down, the longest run around each line that is not yet in a run."""
        done = 0
        for at, line in enumerate(lines):
            places = self._places.get(line, ()) if at >= done else ()
            found = [self._around(lines, at, done, *place) for place in places[-_PLACES_TRIED:]]
            longest = max(reversed(found), key=lambda run: len(run.span), default=None)
            if longest and len(longest.span) >= min_lines:
                done = longest.span.stop
                yield longest

    def _around(self, lines: Sequence[str], at: int, earliest: int, source: int, there: int) -> _Run:
        theirs, shift, start, end = self._lines[source], there - at, at, at + 1
        while start > max(earliest, -shift) and lines[start - 1] == theirs[start - 1 + shift]:
            start -= 1
        while end < min(len(lines), len(theirs) - shift) and lines[end] == theirs[end + shift]:
            end += 1
        return _Run(range(start, end), source, start + shift)


def candidates(conversation: Conversation, settings: Settings) -> list[int]:
    """The new results that are shown whole, and in which a pointer would do no harm."""
    found = []
    for position in conversation.new_results:
        text, name = conversation.sent[position].text, conversation.origins[position].call.name
        if len(text) > MAX_CHARS or (lines := text.count("\n")) < _MIN_OUTPUT_LINES:
            continue
        if not conversation.shows_whole(position) or name in settings.tool_policies:
            continue
        material = conversation.purpose(position).material
        if material in (None, Material.DIFF) or (material is Material.FILE and lines > _CLOSE_LOOK_LINES):
            found.append(position)
    return found


def render(conversation: Conversation, positions: Sequence[int]) -> dict[int, Rendering]:
    """Renderings for those of the candidates that repeat earlier lines."""
    lines = {position: conversation.lines(position) for position in positions}
    shown = _Shown({line.text for own in lines.values() for line in own if len(line.text) >= _ANCHOR_CHARS})
    renderings, pointed = dict[int, Rendering](), dict[str, bool]()
    for position, origin in conversation.origins.items():
        if position < conversation.fold.cut or not conversation.shows_whole(position):
            continue
        pointers, signature = conversation.pointers.get(position, ()), origin.call.signature
        if position in lines and not _is_needed_whole(conversation, position, pointed.get(signature, False)):
            texts = [line.text for line in lines[position]]
            if conversation.purpose(position).material:
                runs = shown.runs(texts, _MIN_FILE_LINES)
            else:
                runs = shown.runs(texts[: 1 - _VERDICT_LINES], _MIN_OUTPUT_LINES)
            if made := _with_pointers(conversation, position, lines[position], list(runs)):
                renderings[position], pointers = made, made.pointers
        pointed[signature] = bool(pointers)
        shown.add(position, conversation.sent[position].text, pointers)
    return renderings


def _is_needed_whole(conversation: Conversation, position: int, got_pointers_before: bool) -> bool:
    """A model that reads again after a pointer wants the lines. So does one that is editing the file."""
    purpose = conversation.purpose(position)
    if got_pointers_before and (purpose.material or purpose.reads):
        return True
    if purpose.edits and any(line.number for line in conversation.lines(position)):
        return True
    names = {basename(path) for path in purpose.reads}
    recent = [at for at in conversation.origins if at <= position][-_RECENT_CALLS:]
    return any(
        names.intersection(map(basename, conversation.purpose(at).edits))
        for at in recent
        if any(name in conversation.origins[at].call.arguments for name in names)
    )


def _with_pointers(
    conversation: Conversation, position: int, lines: Sequence[Line], runs: Sequence[_Run]
) -> Rendering | None:
    own = conversation.nodes[position].rendering.own
    shown, pointers = own.text.split("\n"), list[Pointer]()
    dropped = len(lines) - len(shown)  # A shorter form may have left out or added lines at the top.
    for run in reversed(runs):
        first, last = run.span[0], run.span[-1]
        hidden = "\n".join(shown[first + 1 - dropped : last - dropped])
        if first < dropped:
            continue
        marker = _marker(conversation, lines[first + 1 : last], run)
        if len(hidden) - len(marker) >= _MIN_SAVED_CHARS and marker not in "\n".join(shown):
            shown[first + 1 - dropped : last - dropped] = [marker]
            pointers.append(Pointer(marker, run.source, first + 1, hidden))
    if not pointers:
        return None
    message = conversation.wire.with_text(own, "\n".join(shown))
    return replace(as_rendered(conversation, position, message), pointers=tuple(reversed(pointers)))


def _marker(conversation: Conversation, hidden: Sequence[Line], run: _Run) -> str:
    call, reads = conversation.origins[run.source].call, conversation.purpose(run.source).reads
    first, last = hidden[0].number, hidden[-1].number
    which = (
        f"lines {first}-{last} are" if first and last - first + 1 == len(hidden) else f"{len(hidden)} lines"
    )
    if reads:
        others = {path for at in conversation.origins for path in conversation.purpose(at).reads} - set(reads)
        names = [path[-80:] if basename(path) in map(basename, others) else basename(path) for path in reads]
        place = f"read of {shorten(', '.join(names), 100)}"
    else:
        values = call.values.values() if isinstance(call.values, dict) else ()
        place = f"result of {shorten(call.name, 30)} {shorten(str(next(iter(values), '')), 60)}"
    there = conversation.lines(run.source)[run.source_start + 1].number
    where = f", from its line {there}" if there and there != first else ""
    return omission(" ".join(f"{which} the same as in the earlier {place}{where}".replace("]", ")").split()))
