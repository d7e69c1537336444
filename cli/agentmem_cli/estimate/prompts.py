"""Measuring each recorded step's prompt, with the gateway and without."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq

from agentmem_cli.estimate.playback import Playback, Refused
from agentmem_cli.replaying import blind, protocols, sessions
from agentmem_cli.replaying.prompts import Meter, PrefixCache, texts
from agentmem_cli.replaying.trace import Trace
from agentmem_cli.simulation.fleet import FULL_SHARE, Session, Step
from agentmem_kv.references import SCHEME
from agentmem_kv.text import JsonObject

# One keeps the gateway busy while another is measured.
_THREADS = 3
VIEWS, POINTERS, SHORTER, ADDED = "views", "pointers", "shorter_forms", "recall"


@dataclass
class Arm:
    prompt_tokens: int = 0
    uncached_tokens: int = 0
    # By the number of their run, as far as each fits the window.
    sessions: dict[int, Session] = field(default_factory=dict)


@dataclass
class Measured:
    direct: Arm = field(default_factory=Arm)
    gateway: Arm = field(default_factory=Arm)
    steps: int = 0
    blind_steps: blind.BlindSteps = field(default_factory=blind.BlindSteps)
    # The prompt tokens that each means has saved. They add up to the difference between the arms.
    sources: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)


class _Steps:
    """One run in one arm, for the model of a GPU."""

    def __init__(self, meter: Meter, trace: Trace) -> None:
        self._meter, self._trace, self._last = meter, trace, list[str]()
        self._head_tokens, self._steps = 0, list[Step]()

    def add(self, at: int, prompt: list[str]) -> None:
        count, trace = self._meter.count, self._trace
        if not self._last:
            self._last = prompt[: 1 + bool(trace.tools)]
            self._head_tokens = sum(map(count, self._last))
        same = sum(takewhile(bool, map(eq, prompt, self._last)))
        kept, new = max(sum(map(count, prompt[:same])) - self._head_tokens, 0), sum(map(count, prompt[same:]))
        written = trace.output_tokens[at] or max(self._meter.size({"messages": [trace.messages[at]]}), 1)
        self._steps.append(Step(trace.pauses_s[at], kept, new, written, "tool_calls" in trace.messages[at]))
        self._last = prompt

    def keep(self, arm: Arm, number: int) -> None:
        if self._steps:
            arm.sessions[number] = Session(self._head_tokens, self._steps)


class Measuring:
    def __init__(
        self, playback: Playback, meter: Meter, window_tokens: int, on_step: Callable[[], object]
    ) -> None:
        self._playback, self._meter, self._on_step = playback, meter, on_step
        self._most_tokens, self._found = window_tokens * FULL_SHARE, Measured()
        self._lock, self._is_stopped = threading.Lock(), False

    def measure(self, by_client: Mapping[str, Sequence[Trace]]) -> Measured:
        found, first = self._found, 0
        for client, traces in by_client.items():
            caches, path = (
                (PrefixCache(self._meter), PrefixCache(self._meter)),
                protocols.PATHS[sessions.PROTOCOLS[client]],
            )
            longest_first = sorted(enumerate(traces, first), key=lambda pair: -len(pair[1].messages))
            with ThreadPoolExecutor(_THREADS) as threads:
                try:
                    for run in [threads.submit(self._run, *pair, path, *caches) for pair in longest_first]:
                        run.result()
                except BaseException:
                    self._is_stopped = True
                    raise
            for arm, cache in zip((found.direct, found.gateway), caches, strict=True):
                arm.prompt_tokens += sum(cache.sizes)
                arm.uncached_tokens += cache.uncached_tokens
            first += len(traces)
        found.sources[ADDED] = (
            found.direct.prompt_tokens - found.gateway.prompt_tokens - found.sources.total()
        )
        return found

    def _run(self, number: int, trace: Trace, path: str, direct: PrefixCache, gateway: PrefixCache) -> None:
        found, protocol = self._found, protocols.BY_PATH[path]
        sent = texts(protocol.as_chat(protocol.request(trace.request(1))))
        theirs, ours, results = _Steps(self._meter, trace), _Steps(self._meter, trace), dict[str, str]()
        sources, needs = Counter[str](), blind.Needs(trace.request(1))
        done = 1
        try:
            for at, added, prompt in self._playback.prompts(trace, path):
                if self._is_stopped:
                    return
                sent, shown = [*sent, *texts({"messages": added})], texts(prompt)
                results |= {each["tool_call_id"]: each["content"] for each in added if each["role"] == "tool"}
                needs.add(trace.messages[done:at])
                needed, done = needs.of(trace.messages[at]), at
                sources.update(self._saved(results, prompt["messages"]))
                with self._lock:
                    direct.admit_texts(sent)
                    gateway.admit_texts(shown)
                    found.blind_steps.admit(needed, prompt)
                    found.sources.update(sources)
                    found.steps += 1
                    fits = direct.sizes[-1] <= self._most_tokens
                if fits:
                    theirs.add(at, sent)
                    ours.add(at, shown)
                self._on_step()
        except Refused as error:
            found.problems.append(error.message)
        theirs.keep(found.direct, number)
        ours.keep(found.gateway, number)

    def _saved(self, results: dict[str, str], messages: Sequence[JsonObject]) -> Counter[str]:
        """What the gateway has made of these new results, which it takes out of `results`."""
        saved = Counter[str]()
        for message in reversed(messages):
            if not results:
                break
            if (text := results.pop(message.get("tool_call_id", ""), None)) is not None:
                shown = message["content"]
                marks = ((VIEWS, SCHEME), (POINTERS, "[⋯ "))
                source = next((name for name, mark in marks if shown.count(mark) > text.count(mark)), SHORTER)
                saved[source] += self._meter.count(text) - self._meter.count(shown)
        return saved
