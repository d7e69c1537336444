"""Telling a tool's own words and line numbers from the text that it read or ran.

The retriever uses this to show a file under its own numbers, and the gateway to pass on the file's own text.
"""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from agentmem_kv.text import split_lines

# `<returncode>0</returncode><output>`, or lines such as "Wall time: 2 s" that end in "Output:".
_TAGGED = re.compile(r"\s*(?:<(\w+)>[^<]{0,1500}</\1>\s*){1,6}<(output|content|stdout)(?:_head)?>\n?")
_HEADED = re.compile(r"(?:[A-Z][A-Za-z ]{2,30}(?:: .{1,200}| -?\d+)\n){1,8}Output:\n")
# Groups: the number, and what parts it from the text. An empty line may have lost its separator.
_NUMBERED = re.compile(r" *L?(\d{1,7})(?:(\t|→| ?[|│](?: |(?=\s*$))|:(?: |(?=\s*$)))|(?=\r?$))")
# What a tool leaves where it has dropped part of the text.
CUT = re.compile(
    r"^(?:<elided_chars>|<persisted-output>|Full output saved to|Warning: truncated output)"
    r"|…\d+ \w+ truncated…"
    r"|(?:<response clipped>.*|\(line truncated to \d+ \w+\)|\.\.\. ?\[truncated\]|output truncated\.\.\."
    r"|[.\[] ?\d+ (?:chars|characters|tokens|lines|bytes) (?:truncated|omitted|elided)[\]. ]*)\r?$",
    re.MULTILINE,
)
_ABOUT_THE_CALL = re.compile(r"<(?:\w*(?:code|path|status))>", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+]?[\d.,]+\s*")
_LINES_BEFORE = 12
_LINES_AFTER = 25
_OPENING_CHARS = 20_000
_NUMBERED_SHARE = 0.8


@dataclass(frozen=True)
class Unwrapped:
    # The tool's own words.
    before: str
    after: str
    text: str
    # If the tool numbered the lines: each line's number, or 0 for a line that the tool put between them.
    numbers: list[int] | None = None


def unwrap(result: str, *, numbered: bool | None = None) -> Unwrapped | None:
    """None if the result is only text. Give `numbered` if it is known whether the tool numbers lines."""
    framed = _without_frame(result)
    listing = None if numbered is False else _without_numbers(framed.text if framed else result, numbered)
    if framed and listing:
        return replace(listing, before=framed.before + listing.before, after=listing.after + framed.after)
    return framed or listing


def _without_frame(result: str) -> Unwrapped | None:
    if (tagged := _TAGGED.match(result)) and _ABOUT_THE_CALL.search(tagged[0]):
        end = max(result.rfind(f"</{tagged[2]}{part}>") for part in ("", "_tail"))
        if end >= tagged.end():
            return Unwrapped(tagged[0], result[end:], result[tagged.end() : end])
    headed = _HEADED.match(result)
    return Unwrapped(headed[0], "", result[headed.end() :]) if headed else None


def _without_numbers(text: str, numbered: bool | None) -> Unwrapped | None:
    opening = [_NUMBERED.match(line) for line in split_lines(text[:_OPENING_CHARS])[: _LINES_BEFORE + 2]]
    start = next(
        (
            at
            for at, (one, two) in enumerate(pairwise(opening))
            if one and two and int(two[1]) == int(one[1]) + 1
        ),
        None,
    )
    separator = next((found[2] for found in opening[start:] if found and found[2]), "")
    if start is None or not separator:
        return None
    lines, numbers, bare, highest = split_lines(text), list[int](), list[str](), -1
    for line in lines[start:]:
        found = _NUMBERED.match(line)
        if found and int(found[1]) > highest and (found[2] or separator).strip(" ") == separator.strip(" "):
            highest = int(found[1])
            numbers.append(highest)
            bare.append(line[found.end() :])
        else:
            numbers.append(0)
            bare.append(line)
    end = max(at for at, number in enumerate(numbers) if number) + 1 if highest > 0 else 0
    consecutive = sum(later == earlier + 1 for earlier, later in pairwise(numbers))
    if len(numbers) - end > _LINES_AFTER or consecutive < (end - 1) * _NUMBERED_SHARE or not numbers[0]:
        return None
    before, after, bare = "".join(lines[:start]), "".join(bare[end:]), bare[:end]
    is_padded = lines[start][0] in " 0"
    if not numbered and _is_table(before, bare, separator.strip(" "), is_padded=is_padded):
        return None
    # A tool that splits a file at its line feeds numbers the nothing after the last one. `cat -n` does not.
    if after and not bare[-1].strip("\r\n") and not is_padded and separator in "\t→":
        bare[-1] = ""
    return Unwrapped(before, after, "".join(bare), numbers[:end])


def _is_table(before: str, lines: list[str], separator: str, *, is_padded: bool) -> bool:
    """Whether the numbers are rather the first column of a table."""
    if separator not in "\t|│":
        return False
    if separator in before:
        return True
    # A table has no empty last row, and tabs need no padding.
    if not lines[-1].strip() or (is_padded and separator == "\t"):
        return False
    cells = sum(separator in line.lstrip() or bool(_AMOUNT.fullmatch(line)) for line in lines)
    return cells > len(lines) * _NUMBERED_SHARE
