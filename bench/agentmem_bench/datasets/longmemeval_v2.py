"""LongMemEval-V2: questions about a haystack of a web agent's trajectories."""

import codecs
import json
from functools import lru_cache, partial
from pathlib import Path

from agentmem_bench.datasets.case import Question, find, read_records
from agentmem_bench.datasets.longmemeval_v2_scoring import evaluator
from agentmem_cli.made_requests import tool_request
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

_SYSTEM = "Answer from the tool's result. Put the final answer, or else UNKNOWN, in \\boxed{}."
# The published projection.
_TRAJECTORIES = 12
_STATES = 6
_STATE_CHARS = 1000


def files(data: Path) -> list[Path]:
    names = ("questions.jsonl", "trajectories.jsonl", "haystacks/lme_v2_small.json")
    return [find(data / "longmemeval_v2", each)[0] for each in names]


def questions(data: Path, *, projected: bool) -> list[Question]:
    """A haystack is read only when it is asked about: the trajectories take over a gigabyte."""
    asked, trajectories, haystacks = files(data)

    @lru_cache(4)
    def result(ids: tuple[str, ...]) -> str:
        with trajectories.open("rb") as file:
            texts = []
            for each in ids[: _TRAJECTORIES if projected else None]:
                file.seek(offsets[each])
                texts.append(_trajectory(json.loads(file.readline()), projected))
        return "\n\n".join(texts)

    def request(question: str, ids: tuple[str, ...]) -> JsonObject:
        return tool_request(question, "longmemeval_memory_lookup", {}, result(ids), system=_SYSTEM)

    try:
        offsets, haystack, found = _offsets(trajectories), json.loads(haystacks.read_bytes()), []
        for each in read_records(asked):
            ids = tuple(haystack[each["id"]])
            if unknown := set(ids) - offsets.keys():
                raise AgentMemError(f"{trajectories} lacks the trajectory {min(unknown)}")
            score = evaluator(each["eval_function"], str(each["answer"]))
            found.append(
                Question(each["id"], each["question_type"], partial(request, each["question"], ids), score)
            )
    except (KeyError, TypeError, ValueError) as error:
        raise AgentMemError(f"{asked.parent} is not in LongMemEval-V2's layout: {error!r}") from error
    return found


def _offsets(path: Path) -> dict[str, int]:
    offsets, at = {}, 0
    with path.open("rb") as file:
        for line in file:
            if line.removeprefix(codecs.BOM_UTF8).strip():
                offsets[json.loads(line)["id"]] = at
            at += len(line)
    return offsets


def _trajectory(trajectory: JsonObject, projected: bool) -> str:
    parts = [f"# Trajectory {trajectory['id']}\n{_lines(trajectory, 'goal', 'outcome', 'start_url')}"]
    for state in trajectory["states"][: _STATES if projected else None]:
        text = f"{_lines(state, 'url', 'thought', 'action')}\n{state.get('accessibility_tree') or ''}"
        parts.append(f"## State {state['state_index']}\n{text[: _STATE_CHARS if projected else None]}")
    return "\n\n".join(parts)


def _lines(record: JsonObject, *names: str) -> str:
    return "\n".join(f"{name}: {record[name]}" for name in names if record.get(name) is not None)
