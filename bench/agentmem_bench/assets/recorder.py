"""Runs pytest in the current folder, and writes the calls between that folder's functions, as JSON.

It is run by the project's own Python, and so imports nothing of ours.
"""

import json
import os
import re
import sys
import threading
from functools import cache
from types import CodeType, FrameType
from typing import Any

_ROOT = os.getcwd() + os.sep
_calls = set[tuple[str, str]]()
_lines = set[tuple[str, int]]()
_ran = set[str]()


@cache
def _name(file: str, qualified: str) -> str:
    """What a lambda or a comprehension does is put down to the definition that holds it."""
    if not (file.startswith(_ROOT) and file.endswith(".py")):
        return ""
    module = file[len(_ROOT) : -3].removesuffix("/__init__").replace("/", ".")
    return re.sub(r"\.<\w+>", "", f"{module}.{qualified}")


def _is_function(code: CodeType) -> bool:
    return bool(code.co_flags & 1) and not code.co_name.startswith("<")


def _trace(frame: FrameType, event: str, _: object) -> Any:
    code = frame.f_code
    if event == "line":
        _lines.add((code.co_filename[len(_ROOT) :], frame.f_lineno))
    elif event == "call":
        if not (name := _name(code.co_filename, code.co_qualname)):
            return None
        _ran.add(name)
        # A generator is entered again for each of its values. Only its start is a call.
        if (back := frame.f_back) and _is_function(code) and frame.f_trace is None:
            _calls.add((_name(back.f_code.co_filename, back.f_code.co_qualname), name))
    return _trace


if __name__ == "__main__":
    sys.path[:1] = [_ROOT + "src", _ROOT]
    import pytest

    threading.settrace(_trace)
    sys.settrace(_trace)
    pytest.main(["-q", "-p", "no:cacheprovider", "--continue-on-collection-errors", "tests"])
    sys.settrace(None)
    with open(sys.argv[1], "w") as output:
        json.dump({"calls": [*_calls], "lines": [*_lines], "ran": [*_ran]}, output)
