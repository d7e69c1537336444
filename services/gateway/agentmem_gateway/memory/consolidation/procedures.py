"""A procedure is the calls that two conversations shared, when each succeeded at the same task.

A summary keeps its task as its subject, and its calls as its value. The steps are never the model's words.
"""

import re
from collections.abc import Sequence

from agentmem_gateway.memory.consolidation.checking import derived
from agentmem_gateway.memory.consolidation.lesson import Lesson, call_of, output_of, telling_words
from agentmem_gateway.memory.episodes import has_failed
from agentmem_kv.text import encode, shorten
from agentmem_kv.v1.memory_pb2 import Memory

_MOST_STEPS = 20
_TASK_CHARS = 200
_SAME_TASK_SHARE = 0.6
_CONFIDENCE = 0.7
# An argument with a space in it, such as a command.
_PHRASE = re.compile(r'": ?"((?:[^"\\]|\\.)+ (?:[^"\\]|\\.)+)"')


def note_task(summary: Memory, task: str, lesson: Lesson) -> None:
    steps, outputs = [], ""
    for result in lesson.results:
        call, output = _step(result), output_of(result)
        was_dictated = any(phrase in outputs for phrase in _PHRASE.findall(call))
        if not (has_failed(output) or was_dictated):
            steps.append(call)
        outputs += output
    summary.subject = shorten(task.strip().rstrip("."), _TASK_CHARS)
    summary.value = "\n".join(steps[-_MOST_STEPS:])


def repeated(summary: Memory, lesson: Lesson, earlier: Sequence[Memory]) -> Memory | None:
    """`earlier` are summaries and procedures that may be about the same task."""
    alike = [
        other for other in earlier if other.derived_from and _is_same_task(other.subject, summary.subject)
    ]
    if any(other.kind == "procedure" for other in alike):
        return None
    made = {*summary.value.splitlines(), *map(_step, lesson.repeated)}
    for other in alike:
        steps = [step for step in other.value.splitlines() if step in made]
        if steps and other.session != summary.session:
            procedure = derived("procedure", lesson.sources)
            procedure.derived_from[:] = dict.fromkeys([*other.derived_from, other.id, *summary.derived_from])
            lines = (f"{number}. {step}" for number, step in enumerate(steps, 1))
            procedure.text = encode("\n".join([f"{other.subject}: these calls worked twice.", *lines]))
            procedure.subject, procedure.confidence = other.subject, _CONFIDENCE
            return procedure
    return None


def _step(result: Memory) -> str:
    return " ".join(call_of(result).split())


def _is_same_task(first: str, second: str) -> bool:
    one, other = telling_words(first), telling_words(second)
    return bool(one) and len(one & other) >= _SAME_TASK_SHARE * len(one | other)
