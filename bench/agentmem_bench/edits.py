"""Whether a real model edits a file as well with fewer line numbers as with all of them."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass

from agentmem_bench.report import print_table, progress
from agentmem_bench.stack import Stack
from agentmem_cli.made_requests import tool, tool_request
from agentmem_kv.http_client import Client

_SYSTEM = (
    "You are a coding agent. Make the change by calling Edit. Copy whole lines of the file into old_string,"
    " and give those lines again in new_string, changed."
)
_READ = "Reads a file. Results come in cat -n format: a line number, a tab, and then the line."
_EDIT = "Replaces old_string, which must stand exactly once in the file, by new_string."
_THINGS = "parcel ticket rental permit locker ferry".split()
_MAX_TOKENS = 250
# A function in each of two styles of indentation. Its numbers differ from those of every other function.
_PYTHON = """def {name}_fee(order):
    base = order.weight * {rate}
    if order.is_urgent:
        base += {extra}
        log("urgent {name}")
    return min(base, {cap})

"""
_GO = """func {name}Fee(order Order) int {{
\tbase := order.Weight * {rate}
\tif order.IsUrgent {{
\t\tbase += {extra}
\t\tlog("urgent {name}")
\t}}
\treturn min(base, {cap})
}}

"""


@dataclass(frozen=True)
class Edit:
    path: str
    file: str
    wish: str
    wanted: str


def edits(seed: int) -> Iterator[Edit]:
    """For each function, a change within one line, and one in two lines that follow each other."""
    rng = random.Random(seed)
    for path, template, suffix in (("fees.py", _PYTHON, "_fee"), ("fees.go", _GO, "Fee")):
        numbers = iter(rng.sample(range(101, 990), 3 * len(_THINGS)))
        values = [
            {"name": name} | {key: next(numbers) for key in ("rate", "extra", "cap")} for name in _THINGS
        ]
        file = "".join(template.format(**own) for own in values)
        for at, own in enumerate(values):
            place, key = f"In {own['name']}{suffix}", ("rate", "extra", "cap")[at % 3]
            yield Edit(path, file, f"{place}, change {own[key]} to 55.", file.replace(str(own[key]), "55"))
            wish = f'{place}, change {own["extra"]} to 77, and "urgent {own["name"]}" to "rush".'
            wanted = file.replace(str(own["extra"]), "77").replace(f"urgent {own['name']}", "rush")
            yield Edit(path, file, wish, wanted)


def run(upstream: str, tokenizer: str, seed: int) -> None:
    rows = []
    for numbers in ("all", "sparse"):
        settings = {"tokenizer": tokenizer, "line_numbers": numbers, "upstream_timeout_s": 3600}
        with Stack(upstream, profile="fast", **settings) as stack:
            model = stack.client.call("/v1/models")["data"][0]["id"]
            outcomes = [attempt(stack.client, model, edit) for edit in edits(seed)]
        rows.append([numbers, len(outcomes), *map(outcomes.count, ("right", "wrong", "refused", "no call"))])
    print_table(["line_numbers", "Edits", "Right", "Wrong", "Refused by the tool", "No call"], rows)


def attempt(client: Client, model: str, edit: Edit) -> str:
    """The model has read the file, and gets one try. Only the wanted file, byte for byte, is right."""
    read = "\n".join(f"{number}\t{line}" for number, line in enumerate(edit.file.split("\n"), 1))
    request = tool_request(f"Read {edit.path}.", "Read", {"file_path": edit.path}, read, system=_SYSTEM)
    request["messages"] += [{"role": "assistant", "content": "I have read it."}]
    request["messages"] += [{"role": "user", "content": edit.wish}]
    request["tools"].append(tool("Edit", dict.fromkeys(("file_path", "old_string", "new_string"), "")))
    for listed, description in zip(request["tools"], (_READ, _EDIT), strict=True):
        listed["function"]["description"] = description
    request |= {"model": model, "temperature": 0, "max_tokens": _MAX_TOKENS}
    message = client.call("/v1/chat/completions", request)["choices"][0]["message"]
    file, calls = edit.file, [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    try:
        for arguments in map(json.loads, calls):
            if file.count(arguments["old_string"]) != 1:
                raise ValueError
            file = file.replace(arguments["old_string"], arguments["new_string"])
        outcome = "no call" if not calls else "right" if file == edit.wanted else "wrong"
    except (LookupError, TypeError, ValueError):
        outcome = "refused"
    progress(f"{outcome}: {edit.wish} {calls or message!r:.400}")
    return outcome
