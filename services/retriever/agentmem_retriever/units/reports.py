"""The failures in a tree of values, such as a test report in JSON or XML.

No runner is known by name. A failure is the innermost named record that says it failed.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from agentmem_kv import exact_json
from agentmem_kv.text import shorten
from agentmem_retriever.tables.records import pointer_step
from agentmem_retriever.units.document import FAILURE, Document, Unit
from agentmem_retriever.units.failures import telling_lines
from agentmem_retriever.units.terminal import settled

_SIGNS = ("fail", "Fail", "FAIL", "rror", "RROR", '"err', "xception", "false", "imedOut", "roken")
_OUTCOME_KEYS = frozenset("status result outcome conclusion action event state".split())
_FAILED = frozenset("fail failed failure error errored broken timedout timeout unexpected regression".split())
_PASSED = frozenset("pass passed success ok skipped expected".split())
_FLAG_KEYS = frozenset("passed success ok".split())
_FAILURE_KEYS = frozenset(
    "error errors err failure failures failuremessages exception traceback longrepr errorinfo".split()
)
_DETAIL_KEY = re.compile(
    r"err|fail|exception|message|repr|crash|stack|trace|reason|expected|actual|output|std"
)
# From the most telling to the least.
_NAME_KEYS = (
    "fullname full_description fulltitle nodeid testname name title test description id package".split()
)
_PLACE_KEYS = ("classname", "file", "file_path", "package")
_IS_TEST = re.compile(r"test|spec|suite|example|assert|scenario|steps|failures", re.IGNORECASE)
_MAX_DEPTH = 30
_MAX_FAILURES = 200
_EXPLAINED, _NAMED = 5, 40
_DETAIL_LINES = 8


@dataclass(frozen=True)
class _Failure:
    pointer: str
    record: dict[str, Any]
    # The names of the records around it, and its own. Empty until a named record is found.
    names: tuple[str, ...] = ()


def add_failures(document: Document, value: Any, text: str) -> None:
    """Adds a unit for each failure, which every view shows."""
    if not any(sign in text for sign in _SIGNS):
        return
    # The outermost object's own status is shown anyway.
    found = [failure for failure in _find(value, "", 0) if failure.pointer]
    # A report may list a failure twice, and two tests may have one name.
    distinct: dict[object, _Failure] = {}
    for failure in found:
        distinct.setdefault(
            (failure.names or failure.pointer, *_texts(failure.record, is_wanted=False)), failure
        )
    failures = list(distinct.values())
    if not failures:
        return
    is_report = _IS_TEST.search(f"{failures[0].pointer} {' '.join(failures[0].record)}")
    if is_report:
        document.layout = replace(document.layout, verdict_share=0.7)
    for number, failure in enumerate(failures[: _NAMED if is_report else _EXPLAINED]):
        title = " > ".join(failure.names[-3 if is_report else -1 :])
        worth = FAILURE + 1 - 2 * number if number < _EXPLAINED else FAILURE / 2 - number / 20
        place = f"Failed, at {shorten(failure.pointer, 200)}: "
        heading = document.add(Unit(title or "…", place=place, must_show=worth, prior=-1))
        if number < _EXPLAINED:
            for at, line in enumerate(_details(failure, value)):
                document.add(Unit(line, heading, place=" ", must_show=worth - 1 - at / 4, prior=-1))
    if is_report and len(failures) > _EXPLAINED:
        more = "At least " if len(found) >= _MAX_FAILURES else ""
        document.notes.append(f"{more}{len(failures)} of its records report a failure.")


def _find(value: Any, pointer: str, depth: int) -> list[_Failure]:
    is_record, inner = isinstance(value, dict), list[_Failure]()
    outcome = _outcome(value) if is_record else None
    # A test that passes may log an error, or fail at its first try.
    if outcome is True and depth > 1 and not any(map(_holds_tests, value.values())):
        return []
    for key, item in (value.items() if is_record else enumerate(value)) if depth < _MAX_DEPTH else ():
        if isinstance(item, str) and item[:1] in ("{", "["):  # A wrapper may hold the report as text.
            with suppress(ValueError):
                item = exact_json.loads(item)
        if isinstance(item, dict | list) and len(inner) < _MAX_FAILURES:
            inner += _find(item, f"{pointer}/{pointer_step(str(key))}", depth + 1)
    if not is_record or not (inner or outcome is False):
        return inner
    name = _name(value) if depth else ()
    if named := [failure for failure in inner if failure.names]:
        return [replace(failure, names=(*name, *failure.names)) for failure in named]
    return [_Failure(pointer, value, name)] if name or not inner else inner


def _holds_tests(value: Any) -> bool:
    return isinstance(value, dict) and any(
        _IS_TEST.search(key) and isinstance(item, list) for key, item in value.items()
    )


def _outcome(record: dict[str, Any]) -> bool | None:
    """Whether the record says that it went well. None if it says nothing."""
    outcome = None
    for key, item in record.items():
        key = key.lower()
        if key in _OUTCOME_KEYS and isinstance(item, str):
            if (word := item.lower()) in _FAILED:
                return False
            if word in _PASSED and not any(isinstance(member, list) and member for member in record.values()):
                return True
        elif (
            (key in _FLAG_KEYS and item is False)
            or (key == "failed" and item is True)
            or (key in _FAILURE_KEYS and (_says_something(item) or (key, item) == ("failure", "")))
        ):
            outcome = False
    return outcome


def _says_something(value: Any) -> bool:
    """A number only counts the failures of other records."""
    if isinstance(value, str):
        return bool(value) and not value.isdigit() and value.lower() not in ("false", "none", "null")
    return bool(value)


def _name(record: dict[str, Any]) -> tuple[str, ...]:
    texts = {key.lower(): item for key, item in record.items() if isinstance(item, str) and item}
    if not (name := next(filter(None, map(texts.get, _NAME_KEYS)), "")):
        return ()
    place = next((texts[key] for key in _PLACE_KEYS if key in texts and texts[key] not in name), "")
    return (shorten(f"{name} ({place})" if place else name, 200),)


def _details(failure: _Failure, root: Any) -> list[str]:
    texts = [*_texts(failure.record, is_wanted=False)]
    if not texts and isinstance(root, list):  # In a stream of events, other records hold the output.
        own = {key: item for key, item in failure.record.items() if key.lower() in _NAME_KEYS}
        events = [each for each in root if own and isinstance(each, dict) and own.items() <= each.items()]
        texts = ["".join(_texts(events, is_wanted=False))]
    lines = [
        line for text in texts[:12] for line in telling_lines([*map(settled, text[:20_000].split("\n"))])
    ]
    if not lines:
        scalars = {key: item for key, item in failure.record.items() if not isinstance(item, dict | list)}
        return [shorten(exact_json.dumps(scalars), 320)]
    return _distinct(lines)[:_DETAIL_LINES]


def _texts(value: Any, *, is_wanted: bool, depth: int = 0) -> Iterator[str]:
    """The texts under keys that tell what went wrong. What a test printed comes last."""
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        for key in sorted(value, key=lambda key: "out" in key.lower()):
            is_detail = is_wanted or key == "text" or bool(_DETAIL_KEY.search(key.lower()))
            yield from _texts(value[key], is_wanted=is_detail, depth=depth + 1)
    elif isinstance(value, list) and depth < _MAX_DEPTH:
        for item in value[:200]:
            yield from _texts(item, is_wanted=is_wanted, depth=depth + 1)
    elif is_wanted and exact_json.is_text(value) and not value.isdigit():
        yield value


def _distinct(lines: Sequence[str]) -> list[str]:
    """A report often gives one message several times, alone and inside a trace."""
    kept: list[str] = []
    for line in lines[:100]:
        if not any(line.removeprefix("E").strip() in earlier for earlier in kept):
            kept.append(line)
    return kept
