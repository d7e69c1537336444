"""What a call was made for, judged by its tool's name and description and by its arguments.

No tool is known by name. The words here are those that tools and shell commands commonly use.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from posixpath import basename, normpath, splitext
from typing import Any

from agentmem_gateway.conversation.shell import Program, pipelines
from agentmem_gateway.wire.message import Call, Tool, find_tool
from agentmem_kv import tool_words


class Material(StrEnum):
    """The kinds of working material: results that an agent needs whole. Each value is how it is explained."""

    FILE = "a file that the agent opened"
    INSTRUCTIONS = "instructions"
    REPORT = "a subagent's report"
    HITS = "a list of search hits"
    DIFF = "a diff"
    ANSWER = "the user's answer"
    DOCUMENT = "a document that the user wants gone through"


@dataclass(frozen=True)
class Purpose:
    # None for data, and for a call that says nothing about its result.
    material: Material | None = None
    reads: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()
    # Whether the call skips the start of the file, and how many lines it asks for at most (0 for all).
    skips: bool = False
    line_limit: int = 0
    # Whether the tool numbers lines, and the number of the first line, if those are known.
    numbered: bool | None = None
    first_line: int = 0
    # Equal for calls that run the same thing.
    action: str = ""
    # What a word in the tool's name suggests. It holds only if the result turns out to be running text.
    presumed: Material | None = None

    @property
    def is_partial(self) -> bool:
        return self.skips or bool(self.line_limit)


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SEARCHING = _set("grep glob search find ls rg ripgrep tree directory dir references usages")
_RUNNING = _set("run test tests pytest exec execute build lint check compile download upload")
_INSTRUCTING = _set("skill skills instructions rules guidelines playbook runbook")
_INSTRUCTS = re.compile(r"\b(?:load|invoke|execute)s? (?:\w+ ){0,3}skill", re.IGNORECASE)
_DELEGATING = _set("task agent subagent delegate")
_ASKS_THE_USER = re.compile(r"\b(?:ask|request)\w* (?:\w+ ){0,2}(?:user|human)\b", re.IGNORECASE)
_PATTERN_KEYS = _set("pattern regex regexp glob")
_BY_NUMBER_KEY = re.compile(
    r"(?:start|end|first|last|from|to|insert|at)?line(?:number|num|no|range|start|end)?s?|range"
)
_DELEGATES = re.compile(r"\bsub-?agent|\b(?:launch|spawn|delegat)\w* (?:\w+ ){0,4}agent", re.IGNORECASE)
_NUMBERS_LINES = re.compile(r"line numbers?|cat -n|numbered", re.IGNORECASE)
_START_KEY = re.compile(
    r"offset|skip|(?:start|from|first|begin)(?:line|row|index)?\w*|line(?:start|from|offset)"
)
_LIMIT_KEY = re.compile(
    r"limit|length|count|head|maxlines|n(?:um)?lines|(?:end|to|last)line\w*|end|line(?:end|to)"
)
_RANGE_KEY = re.compile(r"tail|lines|\w*ranges?")
_FILE_NAME = re.compile(r"[\w~./\\:@-]*\w\.[A-Za-z]\w{0,7}")
_GUIDE = re.compile(
    r"(?:skill|agents?|claude|gemini|contributing|conventions|style_?guide|.*instructions)(?:\.(?:md|rst|txt))?"
    r"|\.\w*rules|.*\.mdc",
    re.IGNORECASE,
)
_DATA_FILES = _set(".log .csv .tsv .jsonl .ndjson .out .har .lock .srt .vtt")

_SILENT = _set("cd pushd popd export set source . true")
_SED_RANGE = re.compile(r"(\d{1,9}),(\d{1,9}|\$)p;?")
_MAX_ARGUMENTS = 50


def find_purpose(call: Call, tools: Sequence[Tool]) -> Purpose:
    description = find_tool(tools, call.name).description[:2000]
    arguments = dict(_arguments(call.values))
    command = next((arguments[key] for key in ("command", "cmd", "commandline") if key in arguments), None)
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    paths = _paths(arguments)
    # An editor tool has a command too, which is one word, such as "view".
    if isinstance(command, str) and not (paths and command.isidentifier()):
        place = arguments.get("workdir") or arguments.get("cwd")
        return replace(_of_command(command), action=f"{call.name} {place} {command.strip()}")
    # A tool that calls other tools takes their name as an argument.
    names = [
        command,
        arguments.get("toolname"),
        arguments.get("action"),
        arguments.get("operation"),
        call.name,
    ]
    name = next((name for name in names if isinstance(name, str)), "")
    return replace(_of_tool(name, description, arguments, paths), action=call.signature)


def same_file(one: str, other: str) -> bool:
    """Either path may be relative."""
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


def edits_by_number(tool: Tool) -> bool:
    """Whether the tool changes a file at lines that it is given by number."""
    words = tool_words.words(tool.name)
    if not tool_words.edits(tool.name) or words & {"comment", "review"}:
        return False
    return any(_BY_NUMBER_KEY.fullmatch(tool_words.plain(key)) for key in _property_names(tool.parameters))


def _property_names(schema: Any, depth: int = 3) -> Iterator[str]:
    """Those of nested objects, and of lists of objects, count too."""
    inner = schema.get("items", schema) if isinstance(schema, dict) and depth else None
    if isinstance(inner, dict) and isinstance(properties := inner.get("properties"), dict):
        for name, member in properties.items():
            yield name
            yield from _property_names(member, depth - 1)


def _of_tool(name: str, description: str, arguments: dict[str, Any], paths: tuple[str, ...]) -> Purpose:
    words, opening = tool_words.words(name), description[:300]
    if tool_words.edits(name):
        patches = "\n".join(value for value in arguments.values() if isinstance(value, str))
        return Purpose(edits=(*paths, *map(_normal, tool_words.PATCHED.findall(patches))))
    if _ASKS_THE_USER.search(f"{tool_words.spaced(name)}. {opening}") or (
        words == {"question"} and arguments
    ):
        return Purpose(Material.ANSWER)
    if _INSTRUCTS.search(opening):
        return Purpose(Material.INSTRUCTIONS)
    if _DELEGATES.search(opening) or (words & _DELEGATING and arguments.keys() & {"prompt", "task"}):
        return Purpose(Material.REPORT)
    searches = words & _SEARCHING or {"list", "files"} <= words
    if arguments.keys() & _PATTERN_KEYS or (searches and paths):
        return Purpose(Material.HITS)
    if _GUIDE.fullmatch(basename(str(arguments.get("url", ""))[:300])):
        return Purpose(Material.INSTRUCTIONS)
    # A path may also be that of a web service.
    is_file = tool_words.opens(name) or any(splitext(path)[1] for path in paths)
    if not paths or not is_file or words & _RUNNING:
        suggested = (
            (Material.INSTRUCTIONS, words & _INSTRUCTING),
            (Material.REPORT, words & _DELEGATING),
            (Material.HITS, searches),
        )
        return Purpose(presumed=next((material for material, found in suggested if found), None))
    if words & {"diff", "patch"}:
        return Purpose(Material.DIFF)
    given = {key: value for key, value in arguments.items() if value not in (None, "", 0, "0", -1, [])}
    limits = [str(value) for key, value in given.items() if _LIMIT_KEY.fullmatch(key)]
    # An offset may count from 0, or count bytes. Only a line's number says where the text starts.
    starts = [str(value) for key, value in given.items() if _START_KEY.fullmatch(key) and "line" in key]
    return replace(
        _reading(paths),
        first_line=_number(starts[0]) if starts and len(paths) == 1 else 0,
        skips=any(
            _RANGE_KEY.fullmatch(key) or (_START_KEY.fullmatch(key) and value not in (1, "1"))
            for key, value in given.items()
        ),
        line_limit=_number(limits[0]) if limits else 0,
        numbered=True if _NUMBERS_LINES.search(description) else None,
    )


def _reading(paths: Sequence[str]) -> Purpose:
    if any(_GUIDE.fullmatch(basename(path)) for path in paths):
        return Purpose(Material.INSTRUCTIONS, tuple(paths))
    is_data = all(splitext(path)[1].lower() in _DATA_FILES for path in paths)
    return Purpose(None if is_data else Material.FILE, tuple(paths))


def _of_command(command: str) -> Purpose:
    steps = [pipeline for pipeline in pipelines(command) if pipeline[0].name not in _SILENT]
    edits = [path for pipeline in steps for program in pipeline for path in _edited(program)]
    edits += tool_words.PATCHED.findall(command)
    printed = [_of_pipeline(pipeline) for pipeline in steps if not pipeline[-1].output]
    if len(steps) == len(printed) == 1:
        whole = printed[0]
    else:
        whole = Purpose(
            next((part.material for part in printed if part.material), None),
            tuple(path for part in printed for path in part.reads),
            skips=any(part.is_partial for part in printed),
            numbered=any(part.numbered for part in printed),
        )
    return replace(whole, edits=tuple(map(_normal, edits)))


def _of_pipeline(pipeline: list[Program]) -> Purpose:
    first, names = pipeline[0], [program.name for program in pipeline]
    operands = first.operands
    # The first operand of sed and awk is their program.
    paths = operands[1:] if first.name in ("sed", "awk") else operands
    if first.name == "git" and operands[:1] == ["show"] and ":" in operands[-1]:
        names[0], paths = "cat", operands[-1:]
    elif first.name == "grep" and "-n" in first.arguments and operands[:1] in ([""], ["^"]):
        names[0], paths = "nl", operands[1:]
    elif first.name in ("git", "gh", "hg", "svn", "jj"):
        if {"diff", "show"} & set(operands[:3]) or "-p" in first.arguments:
            return Purpose(Material.DIFF)
        names[0] = next(iter(operands), "")
    if names[0] == "diff":
        return Purpose(Material.DIFF)
    if names[0] in tool_words.FINDERS or (
        names[0] in tool_words.PRINTERS and tool_words.FINDERS.intersection(names)
    ):
        return Purpose(Material.HITS)
    if not paths or not tool_words.PRINTERS.issuperset(names) or _edited(first):
        return Purpose()
    flags = [word for program in pipeline if program.name == "cat" for word in program.arguments]
    numbered = "nl" in names or any(re.match(r"-\w*[nb]|--number", flag) for flag in flags)
    purpose = replace(_reading(list(map(_normal, paths))), numbered=numbered, first_line=1)
    for program in pipeline:
        purpose = _narrowed(purpose, program)
    return replace(purpose, first_line=0) if numbered or len(paths) > 1 else purpose


def _narrowed(purpose: Purpose, program: Program) -> Purpose:
    """What is left of a read once it has passed through this program."""
    words = " ".join(program.arguments)
    if program.name == "head":
        count = re.search(r"-(?:n ?)?(\d{1,9})\b", words)
        return replace(purpose, line_limit=int(count[1]) if count else 1)
    if program.name not in ("tail", "sed", "awk"):
        return purpose
    span = _SED_RANGE.fullmatch(next(iter(program.operands), "")) if program.name == "sed" else None
    onward = re.search(r"\+(\d{1,9})\b", words) if program.name == "tail" else None
    if not (found := span or onward):
        return replace(purpose, skips=True, first_line=0, numbered=purpose.numbered or None)
    first = max(int(found[1]), 1)
    return replace(
        purpose,
        skips=purpose.skips or first > 1,
        line_limit=max(int(span[2]) - first + 1, 1) if span and span[2] != "$" else purpose.line_limit,
        first_line=purpose.first_line and min(purpose.first_line + first - 1, 10**9),
    )


def _edited(program: Program) -> list[str]:
    operands = program.operands
    if program.name in ("sed", "perl") and any(
        re.match(r"-\w?i|--in-place", word) for word in program.arguments
    ):
        return operands[1:]
    if program.name in ("tee", "rm", "mv") or (
        program.name == "git" and operands[:1] in (["checkout"], ["restore"])
    ):
        return operands
    return operands[-1:] if program.name == "cp" else [program.output] if program.output else []


def _arguments(values: Any) -> Iterator[tuple[str, Any]]:
    """Keys lose their case and underscores. The members of a nested object count as arguments too."""
    for key, value in list(values.items())[:_MAX_ARGUMENTS] if isinstance(values, dict) else ():
        for name, inner in (
            list(value.items())[:_MAX_ARGUMENTS] if isinstance(value, dict) else [(key, value)]
        ):
            yield tool_words.plain(name), inner


def _paths(arguments: dict[str, Any]) -> tuple[str, ...]:
    named = [value for key, value in arguments.items() if tool_words.PATH_KEY.search(key)]
    texts = [
        text
        for value in named or arguments.values()
        for text in (value[:_MAX_ARGUMENTS] if isinstance(value, list) else [value])
        if isinstance(text, str) and 0 < len(text) < 1000 and "://" not in text
    ]
    return tuple(_normal(text) for text in texts if named or (_FILE_NAME.fullmatch(text) and "@" not in text))


def _normal(path: str) -> str:
    return normpath(path.strip().replace("\\", "/"))


def _number(text: str) -> int:
    return int(text) if re.fullmatch(r"\d{1,9}", text, re.ASCII) else 1
