"""What clients and the engine saw during a run, and the check of that against the five promises."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from agentmem_cli.replaying.prompts import extends
from agentmem_kv.text import JsonObject

HANG_S = 60.0
# A field that no gateway knows. The client sends it, and the engine sends it back.
TAG = "bench_tag"
_REFERENCE = re.compile(r"mem://([0-9a-f]{12,64})")
_STORE_PARTS = ("segment_store", "postgres")
# How long after a fault's end a breaker may still be open.
_RECOVERY_S = 5.0


@dataclass
class Fault:
    kind: str
    service: str
    address: str
    started: float
    ended: float = float("inf")


@dataclass
class Attempt:
    """One request."""

    tag: str
    conversation: str
    gateway: str
    started: float
    ended: float = 0.0
    # 0 if the connection broke.
    status: int = 0
    retry_after: bool = False
    error: str = ""
    # The reply's `usage.agentmem`, its echo of the tag, and its calls.
    usage: JsonObject = field(default_factory=dict)
    echo: str = ""
    calls: list[JsonObject] = field(default_factory=list)
    # The text that a `save` call is to hold, if the model passed one by reference.
    expected: str | None = None
    # The request that the engine got in each round.
    prompts: list[JsonObject] = field(default_factory=list)


@dataclass
class History:
    attempts: list[Attempt] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    def references(self) -> set[str]:
        shown = (json.dumps(prompt["messages"]) for each in self.attempts for prompt in each.prompts)
        return {digits for text in shown for digits in _REFERENCE.findall(text)}

    def violations(self, reads_back: Callable[[str], bool]) -> dict[str, list[str]]:
        answered = [each for each in self.attempts if each.status == 200]
        return {
            "Lossless": [
                f"mem://{each} does not read back"
                for each in sorted(self.references())
                if not reads_back(each)
            ],
            "Append-only": list(self._breaks()),
            "Invisible": [f"{each.tag}: {leak}" for each in answered if (leak := _leak(each))],
            "Never in the way": [
                f"{each.tag}: {why}" for each in self.attempts if (why := self._failure(each))
            ],
            "No LLM call builds a view": [
                f"{each.tag}: the engine was called {len(each.prompts)} times"
                for each in answered
                if len(each.prompts) != each.usage["rounds"]
                or not all(map(_is_hidden_round, each.prompts[1:]))
            ],
        }

    def excuse(self, attempt: Attempt) -> str | None:
        """Why the design allows this request to have failed."""
        during = [
            each
            for each in self.faults
            if each.started <= attempt.ended and attempt.started <= each.ended + _RECOVERY_S
        ]
        if attempt.status == 0 and any(
            each.kind == "kill" and each.address == attempt.gateway and attempt.started <= each.ended
            for each in during
        ):
            return "killed gateway"
        # The model passed a reference, and the store could not resolve it.
        if attempt.status == 503 and attempt.retry_after and attempt.expected is not None:
            return "store down" if any(each.service in _STORE_PARTS for each in during) else None
        return None

    def _failure(self, attempt: Attempt) -> str | None:
        if attempt.ended - attempt.started >= HANG_S:
            return "it hung"
        return (
            None
            if attempt.status == 200 or self.excuse(attempt)
            else f"it failed with status {attempt.status} {attempt.error}".strip()
        )

    def _breaks(self) -> Iterator[str]:
        conversations = defaultdict(list)
        for each in self.attempts:
            conversations[each.conversation].append(each)
        for attempts in conversations.values():
            last, unanswered = None, list[Attempt]()
            for each in attempts:
                if each.status != 200:
                    unanswered.append(each)
                    continue
                excused = each.usage["degraded"] or each.usage.get("folded")
                if not excused and not _all_extend(each.prompts):
                    yield f"{each.tag}: a hidden round does not extend the one before"
                if last and not (excused or last.usage["degraded"]):
                    before, after = last.prompts[-1], each.prompts[0]
                    # A request that failed may have folded, and could not say so.
                    folded = unanswered and _folded_parts(after) - _folded_parts(before)
                    if not folded and not _all_extend([before, after]):
                        yield f"{each.tag}: it does not extend {last.tag}"
                last, unanswered = each, []


def _all_extend(prompts: Sequence[JsonObject]) -> bool:
    return all(extends(later, earlier) for earlier, later in pairwise(prompts))


def _folded_parts(prompt: JsonObject) -> set[str]:
    return {text for each in prompt["messages"] if "folded" in (text := each.get("content") or "")[:80]}


def _is_hidden_round(prompt: JsonObject) -> bool:
    """Only the engine's own reply makes the gateway call it again. Those calls' ids start with "own"."""
    return str(prompt["messages"][-1].get("tool_call_id")).startswith("own")


def _leak(attempt: Attempt) -> str | None:
    if attempt.echo != attempt.tag:
        return "a field that the gateway does not know was lost"
    for call in attempt.calls:
        if call["name"].startswith("agentmem_") or "mem://" in call["arguments"]:
            return f"the client got {call['name']} with {call['arguments'][:80]}"
        if call["name"] == "save" and json.loads(call["arguments"])["text"] != attempt.expected:
            return "a reference expanded to another text"
    return None
