"""What a bare reference gives a tool. If the result was a read of a file, that is the file's own text."""

import ast
import re
from contextlib import suppress
from typing import Any

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.purpose import Purpose, find_purpose
from agentmem_kv import exact_json
from agentmem_kv.text import split_lines
from agentmem_kv.wrappers import CUT, Unwrapped, unwrap

_MORE = re.compile(
    r"more lines|lines remain|offset ?=|showing (?:\w+ )?lines|truncated|capped at|too long|has_?more",
    re.IGNORECASE,
)
# A tool's note on an unnumbered text: a first or last line in brackets.
_NOTE = re.compile(r"\s*(?:\(.*\)|\[.*\]|<error>.*)\s*")
_ALL_READ = re.compile(r"end of file", re.IGNORECASE)
_TEXT_KEY = re.compile(r"(?:file_?)?(?:contents?|text)|output|stdout|result|data|body", re.IGNORECASE)
_WRAPPER_KEY = re.compile(
    rf"{_TEXT_KEY.pattern}|stderr|(?:return|exit)_?(?:code|status)|metadata|\w*error", re.IGNORECASE
)
_TOTAL_KEY = re.compile(r"total_?lines|line_?count", re.IGNORECASE)
_JSON_FILE = re.compile(r"\.(?:json\w*|ipynb|har)$", re.IGNORECASE)
_ROWS_FILE = re.compile(r"\.(?:tsv|tab|txt|dat|csv)$", re.IGNORECASE)
_CUT_KEY = re.compile(r"\w*(?:truncated|has_?more|elided_chars|next_?offset)", re.IGNORECASE)
# Tools that stop unasked, and do not say so, stop after a round number of lines.
_ROUND_LINES = 1000
_ADVICE = (
    "so writing it would lose the rest. Copy or edit the file with a tool, or read all of it first. To pass"
    " only lines that it has, add them to the reference, as in #L10-L20"
)


def text_to_pass_on(conversation: Conversation, result: str) -> str:
    """Raises ValueError, with words for the model, if the result is only part of a file."""
    calls = (
        origin.call
        for position, origin in reversed(list(conversation.origins.items()))
        if conversation.nodes[position].sent.text == result
    )
    if (call := next(calls, None)) is None:
        return result
    purpose = find_purpose(call, conversation.request.tools)
    if purpose.reads:
        return _file_text(result, purpose)
    # The call does not say that it reads a file. Numbered lines inside a tool's own words do.
    found = unwrap(result)
    if found and found.numbers and not purpose.material and (found.before or found.after or result[0] == " "):
        return _file_text(result, purpose)
    return result


def _file_text(result: str, purpose: Purpose) -> str:
    text, numbered = _out_of_json(result, purpose), purpose.numbered
    if numbered is None and re.match(r"\d+\t", text):
        # In a file of data, "1<TAB>" may be an id. Tools that number lines so leave the last one unended.
        numbered = not (text.endswith("\n") and any(map(_ROWS_FILE.search, purpose.reads)))
    read = unwrap(text, numbered=numbered) or Unwrapped("", "", text)
    if (
        purpose.numbered
        and not read.numbers
        and re.match(r"\s*\d+[\t:]", read.text)
        and "\n" in read.text.strip()
    ):
        raise ValueError(
            "its line numbers cannot be taken off. Read the file without them, or copy it with a tool"
        )
    if reason := _why_partial(read, purpose):
        raise ValueError(f"{reason}, {_ADVICE}")
    return read.text


def _why_partial(read: Unwrapped, purpose: Purpose) -> str:
    lines, numbers = split_lines(read.text), read.numbers
    notes = [line for line in (*lines[:1], *lines[-1:]) if not numbers and _NOTE.fullmatch(line[:300])]
    words = "".join([read.before, read.after, *notes])
    span = f"lines {numbers[0]} to {numbers[-1]}" if numbers else "part"
    if CUT.search(read.text) or (numbers and numbers != list(range(numbers[0], numbers[0] + len(numbers)))):
        return "the tool left out part of the file"
    if (numbers[0] > 1 if numbers else purpose.skips) or _MORE.search(re.sub(r"<path>.*</path>", "", words)):
        return f"it holds only {span} of the file"
    count = len(numbers or lines)
    stopped = count >= purpose.line_limit if purpose.line_limit else purpose.skips
    stopped |= bool(numbers) and count % _ROUND_LINES == 0 and count == len(lines)
    return f"it may hold only {span} of the file" if stopped and not _ALL_READ.search(words) else ""


def _out_of_json(result: str, purpose: Purpose) -> str:
    """The text inside a tool's JSON, such as {"returncode": 0, "output": "…"}."""
    value: Any = None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(result) if result.startswith("{'") else exact_json.loads(result)
    members = value if isinstance(value, dict) else {}
    # A shell prints the file itself, which may be JSON too.
    is_wrapper = members and all(_WRAPPER_KEY.fullmatch(str(key)) for key in members)
    if purpose.numbered is False and not is_wrapper and "elided_chars" not in members:
        return result
    around: dict[Any, Any] = {}
    while not exact_json.is_text(value):
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
            continue
        around |= (members := value if isinstance(value, dict) else {})
        if any(
            _CUT_KEY.fullmatch(str(key)) and item not in (False, None, "0") for key, item in members.items()
        ):
            raise ValueError(f"the tool left out part of the file, {_ADVICE}")
        inner = [item for key, item in members.items() if _TEXT_KEY.fullmatch(str(key)) and item]
        if len(inner) != 1:
            return result
        value = inner[0]
    # Inside a wrapper, a JSON file's text is JSON again.
    if any(map(_JSON_FILE.search, purpose.reads)) and not re.match(r"\s*(?:\d+\W+)?[\[{]", value):
        return result
    totals = [str(item) for key, item in around.items() if _TOTAL_KEY.fullmatch(str(key))]
    if any(total.isdecimal() and float(total) > value.count("\n") + 1 for total in totals):
        raise ValueError(f"it holds only part of the file, {_ADVICE}")
    return str(value)
