"""JSON Pointers. They also lead into JSON that lies in a string."""

import re
from typing import Any

from agentmem_kv import exact_json
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import shorten
from agentmem_retriever.formats import detect
from agentmem_retriever.tables.records import pointer_step
from agentmem_retriever.wording import listed

_INDEX = re.compile(r"\d{1,12}")
_SLICE = re.compile(r"(\d{1,12})-(\d{1,12})")


def resolve(root: Any, pointer: str) -> Any:
    """Strict, as RFC 6901 has it: a value that goes to a tool is never guessed."""
    if pointer and not pointer.startswith("/"):
        raise InvalidRequest("a JSON Pointer starts with /")
    return _walk(root, _steps(pointer))


def resolve_leniently(root: Any, path: str) -> Any:
    """Also takes `$.items[3].name`, a missing first slash, and a path inside a wrapper's text."""
    path = path.strip().removeprefix("#")
    dotted = [step for step in re.split(r"""[.\[\]"']+""", path.removeprefix("$")) if step]
    readings = [_steps("/" + path.strip("/")) if path.strip("/") else [], dotted]
    # A key may hold slashes that were not escaped.
    steps = readings[0][:12]
    readings += [
        [*steps[:a], "/".join(steps[a:b]), *readings[0][b:]]
        for a in range(len(steps))
        for b in range(a + 2, len(steps) + 1)
    ]
    errors = []
    for start in (root, _wrapped(root)):
        for steps in readings:
            try:
                return _walk(start, steps)
            except InvalidRequest as error:
                errors.append(error)
    raise errors[0 if "/" in path else 1]


def _steps(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def _walk(value: Any, steps: list[str]) -> Any:
    place = ""
    for step in steps:
        if exact_json.is_text(value):
            value = _parsed(value)
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and _INDEX.fullmatch(step) and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, list) and (span := _SLICE.fullmatch(step)) and int(span[1]) < len(value):
            value = value[int(span[1]) : int(span[2]) + 1]
        else:
            raise InvalidRequest(f"{place or 'the top'} has no {shorten(step, 60)!r}. {_offer(value)}")
        place += f"/{pointer_step(step)}"
    return value


def _parsed(text: str) -> Any:
    try:
        return exact_json.loads(text)
    except ValueError:
        inner = detect.read(text).value
        return inner() if inner else text


def _wrapped(value: Any) -> Any:
    """The longest string near the top."""
    level, longest = [value], ""
    for _ in range(4):
        level = [
            item
            for each in level[:20]
            if isinstance(each, (dict, list))
            for item in (each.values() if isinstance(each, dict) else each)
        ]
        longest = max([longest, *filter(exact_json.is_text, level[:100])], key=len)
    return _parsed(longest) if len(longest) > 200 else value


def _offer(value: Any) -> str:
    if isinstance(value, dict) and value:
        return listed("Its keys", [shorten(key, 60) for key in value])
    if isinstance(value, list) and value:
        return f"It is an array, with indexes 0 to {len(value) - 1}"
    return "It holds nothing"
