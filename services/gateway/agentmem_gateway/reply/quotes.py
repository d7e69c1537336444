"""A shorter form that the model has copied into an edit becomes the file's own text again.

A line that lost its number still starts with the separator, which a model may take for part of the file.
Nothing is changed unless the prompt has that form, and the file does not have the text as it was written.
"""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from posixpath import basename
from statistics import mode
from typing import Any

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.listing import THINNED, Line
from agentmem_gateway.conversation.purpose import Material, find_purpose, same_file
from agentmem_gateway.wire.message import Call
from agentmem_kv import exact_json
from agentmem_kv.tool_words import replacement_keys

_HUNK = re.compile(r"(?:^[ +-].*\n|^\n(?=[ +-]))+", re.MULTILINE)
_IS_PATCH = re.compile(r"^(?:\*\*\* Update File: |@@)|\*\*\* Begin Patch", re.MULTILINE)
_SEARCH_BLOCK = re.compile(r"^([<-]{5,9} SEARCH\n)(.*?)(\n={5,9}\n)(.*?)(\n[>+]{5,9} REPLACE)", re.M | re.S)
# What a search or a diff puts before a file's line.
_LEADS = {Material.HITS: r"(?m)^(?:\S{1,300}?[:-])??\d+[:-]", Material.DIFF: r"(?m)^(?:-.*\n|[ +])"}
_MAX_QUOTED_LINES = 3000


def may_quote(conversation: Conversation, call: Call) -> bool:
    is_edit = bool(find_purpose(call, conversation.request.tools).edits)
    return bool(conversation.shortened) and (is_edit or bool(conversation.pointers))


def restored(conversation: Conversation, call: Call) -> Call:
    try:
        values = exact_json.loads(call.arguments)
        mended = _Mender(conversation, call).mend(values)
        if mended == values:
            return call
        return conversation.wire.with_arguments(call, exact_json.dumps(mended, spaced=True))
    except (ValueError, RecursionError):
        return call


class _Mender:
    def __init__(self, conversation: Conversation, call: Call) -> None:
        self._conversation = conversation
        paths = find_purpose(call, conversation.request.tools).edits
        self._is_edit = bool(paths)
        # What the model knows of the files that it edits: each read, and each read after the edits since.
        self._versions: list[str] = []
        self._numbered: list[Line] = []
        for position, origin in conversation.origins.items():
            if not any(basename(path) in origin.call.arguments for path in paths):
                continue
            purpose = conversation.purpose(position)
            if not any(same_file(path, other) for path in paths for other in purpose.reads + purpose.edits):
                continue
            lines = conversation.lines(position)
            if position in conversation.shortened:
                self._numbered += [line for line in lines if line.number]
            for old, new in _replacements(origin.call.values) if purpose.edits else ():
                known = next((text for text in reversed(self._versions) if old and old in text), None)
                self._versions.append(known.replace(old, new) if known else new)
            text = "\n".join(line.text for line in lines)
            self._versions += dict.fromkeys([text.replace("\r\n", "\n"), text])
        self._separator = mode(line.separator for line in self._numbered) if self._numbered else ""

    def mend(self, value: Any) -> Any:
        if isinstance(value, list):
            return [*map(self.mend, value)]
        if isinstance(value, dict):
            pair = _pair(value) if self._is_edit else ()
            mended = (
                dict(zip(pair, self._replacement(*(value[key] for key in pair)), strict=True)) if pair else {}
            )
            return {key: mended[key] if key in mended else self.mend(item) for key, item in value.items()}
        if not exact_json.is_text(value):
            return value
        if self._is_edit and value.count(" SEARCH\n") == value.count(" REPLACE") > 0:
            return _SEARCH_BLOCK.sub(self._search_block, value)
        if self._is_edit and _IS_PATCH.search(value):
            return _HUNK.sub(lambda hunk: self._hunk(hunk[0]), self._without_pointers(value, in_patch=True))
        return self._without_pointers(self._copied(self._without_notice(value)) if self._is_edit else value)

    def _without_notice(self, text: str) -> str:
        is_the_file_s = any(version.startswith(THINNED) for version in self._versions)
        return text if is_the_file_s else text.removeprefix(THINNED)

    def _without_pointers(self, text: str, *, in_patch: bool = False) -> str:
        """A marker that could stand for different lines stays, and the model is told of it."""
        if "⋯" not in text:
            return text
        meanings: dict[str, set[str]] = {}
        for position, pointers in self._conversation.pointers.items():
            for pointer in (pointer for pointer in pointers if pointer.marker in text):
                lines = self._conversation.lines(position)[pointer.span.start : pointer.span.stop]
                meanings.setdefault(pointer.marker, set()).add("\n".join(line.text for line in lines))
        mended = []
        for line in text.split("\n"):
            sign = line[:1] if in_patch and line[:1] in " +-" else ""
            meant = meanings.get(line[len(sign) :].strip(), ())
            mended += [sign + own for own in next(iter(meant)).split("\n")] if len(meant) == 1 else [line]
        return "\n".join(mended)

    def _replacement(self, old: str, new: str) -> tuple[str, str]:
        old, new = self._without_notice(old), self._without_notice(new)
        quoted, written = (self._without_pointers(text).split("\n") for text in (old, new))
        own = self._as_in_file(quoted)
        mended, mend_line = list[str](), self._line_mender(quoted, own, written)
        for kind, start, end, first, last in SequenceMatcher(None, quoted, written).get_opcodes():
            changed = (mend_line(written[at], is_first=not at) for at in range(first, last))
            mended += own[start:end] if kind == "equal" else changed
        return "\n".join(own), "\n".join(mended)

    def _search_block(self, block: re.Match[str]) -> str:
        old, new = self._replacement(block[2], block[4])
        return block[1] + old + block[3] + new + block[5]

    def _hunk(self, hunk: str) -> str:
        lines = hunk.split("\n")[:-1]
        quoted = [line[1:] for line in lines if line[:1] != "+"]
        own = self._as_in_file(quoted)
        if own == quoted:
            return hunk
        kept = iter(own)
        mend_line = self._line_mender(["", *quoted], ["", *own], [line[1:] for line in lines])
        return "".join(
            f"{line[:1]}{mend_line(line[1:], is_first=False) if line[:1] == '+' else next(kept)}\n"
            for line in lines
        )

    def _as_in_file(self, quoted: list[str]) -> list[str]:
        """Each quoted line may have its number, only its separator, or neither."""
        text = "\n".join(quoted)
        if not self._separator or len(quoted) > _MAX_QUOTED_LINES or not text.strip():
            return quoted
        if any(text in version for version in self._versions):
            return quoted
        readings = [dict.fromkeys([_bare(line, self._separator), line]) for line in quoted]
        pattern = re.compile("\n".join(f"(?:{'|'.join(map(re.escape, each))})" for each in readings))
        found = next(filter(None, map(pattern.search, reversed(self._versions))), None)
        if found is None or self._is_shown_elsewhere(text):
            return quoted
        # The first line may fit either way, as the end of a deeper line. It is read like the others.
        first, *rest = found[0].split("\n")
        is_labelled = rest != quoted[1:] and any(
            line.startswith(self._separator) and line != own
            for line, own in zip(quoted[1:], rest, strict=True)
        )
        return [_bare(quoted[0], self._separator) if is_labelled else first, *rest]

    def _is_shown_elsewhere(self, text: str) -> bool:
        """A search or a diff may show a part of the file that no read shows."""
        return any(
            text in re.sub(lead, "", self._conversation.sent[position].text)
            for position in self._conversation.origins
            if (material := self._conversation.purpose(position).material) and (lead := _LEADS.get(material))
        )

    def _line_mender(self, quoted: list[str], own: list[str], written: list[str]) -> Callable[..., str]:
        """How to read the lines that replace the quoted ones: as the model wrote those."""
        separator, texts = self._separator, set(own)
        # An empty line tells nothing, and the first may start anywhere.
        filled = [(line, real) for line, real in zip(quoted, own, strict=True) if real.strip()]
        is_labelled = all(line != real for line, real in filled[1:] or filled)
        keeps_separators = is_labelled and any(line.startswith(separator) for line, _ in filled)
        # Or no line of this file starts with the separator. A tab may be meant, unless spaces follow it.
        is_foreign = not any(f"\n{separator}" in f"\n{version}" for version in self._versions) and (
            separator != "\t" or any(line.startswith("\t  ") for line in written)
        )
        near = [line.number for line in self._numbered if line.text in texts and line.text.strip()]

        def mend_line(line: str, *, is_first: bool) -> str:
            if not separator or (is_first and quoted[0] == own[0] and not is_foreign):
                return line
            if number := re.match(r" *\d{1,7}", line):
                is_label = quoted != own and any(abs(int(number[0]) - at) <= len(written) for at in near)
            else:
                is_label = keeps_separators or is_foreign
            return _bare(line, separator) if is_label else line

        return mend_line

    def _copied(self, text: str) -> str:
        """Text for a whole file, in which the model has copied lines as they were shown."""
        lines = text.split("\n")
        filled = [line for line in lines if line.strip() and "⋯" not in line]
        if len(filled) < 3 or not any(line[:1] in " 0123456789\t→:|│" for line in filled[:2]):
            return text
        read = [
            line for position in self._conversation.shortened for line in self._conversation.lines(position)
        ]
        for separator in {line.separator for line in read if line.number}:
            if all(_bare(line, separator) != line for line in filled):
                known = {line.text for line in read}
                as_written = sum(line in known for line in filled)
                as_bare = sum(_bare(line, separator) in known for line in filled)
                is_thinned = any(line.startswith(separator) for line in filled)
                has_anchor = separator != "\t" or any(line[0].isdigit() for line in filled)
                is_same_file = separator == self._separator
                if (
                    is_thinned
                    and (has_anchor or is_same_file)
                    and as_bare > max(as_written, len(filled) // 2)
                ):
                    return "\n".join(_bare(line, separator) for line in lines)
        return text


def _bare(line: str, separator: str) -> str:
    label = re.match(rf"(?: *\d{{1,7}})?(?:{re.escape(separator)}|{re.escape(separator.rstrip(' '))}$)", line)
    return line[label.end() :] if label else line


def _pair(members: dict[str, Any]) -> tuple[str, ...]:
    return replacement_keys({key: value for key, value in members.items() if exact_json.is_text(value)})


def _replacements(value: Any) -> Iterator[tuple[str, str]]:
    """What an earlier edit replaced, and by what. Text that it wrote whole replaces nothing."""
    if isinstance(value, dict) and (pair := _pair(value)):
        yield value[pair[0]], value[pair[1]]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _replacements(item)
    elif isinstance(value, str) and _IS_PATCH.search(value):
        for hunk in _HUNK.findall(value):
            lines = hunk.split("\n")[:-1]
            old, new = ("\n".join(line[1:] for line in lines if line[:1] != sign) for sign in "+-")
            yield old, new
    elif isinstance(value, str) and "\n" in value:
        yield "", value
