"""Replaying recorded agent runs, and checking the promises on them."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from agentmem_bench import baselines, headroom
from agentmem_bench.datasets import traces, transcripts
from agentmem_bench.datasets.case import find
from agentmem_bench.report import change, print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.replaying import protocols, sessions
from agentmem_cli.replaying.blind import BlindSteps
from agentmem_cli.replaying.prompts import Meter, PrefixCache, extends, texts
from agentmem_cli.replaying.trace import Trace
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client
from agentmem_kv.text import JsonObject, encode

_REFERENCE = re.compile(r"mem://([0-9a-f]{12,64})")
# As many as a view may take.
_TRUNCATED_TOKENS = 1100
ARMS = ("gateway", "truncation", "headroom")
FIGURES = ("Summed prompts", "Uncached prefill", "Blind steps", "Largest prompt")


@dataclass
class _Run:
    trace: Trace
    path: str
    last_prompt: JsonObject | None = None
    references: set[str] = field(default_factory=set)


@dataclass
class Arm:
    """What one way of prompting costs, and what it hides."""

    cache: PrefixCache
    blind: BlindSteps = field(default_factory=BlindSteps)

    def admit(self, trace: Trace, step: int, prompt: JsonObject) -> None:
        self.cache.admit(prompt)
        self.blind.admit(trace.needs[step], prompt)

    def figures(self, direct: "Arm") -> list[object]:
        """The cells under FIGURES."""
        summed, prefill, largest = (
            new if self is direct else f"{new:,} ({change(old, new)})"
            for old, new in (
                (sum(direct.cache.sizes), sum(self.cache.sizes)),
                (direct.cache.uncached_tokens, self.cache.uncached_tokens),
                (direct.cache.largest_prompt_tokens, self.cache.largest_prompt_tokens),
            )
        )
        return [summed, prefill, str(self.blind), largest]


@dataclass
class Tally:
    gateway: Arm
    requests: int = 0
    # Prompts that do not extend the one before them.
    breaks: int = 0
    # Those of them that the gateway put down to a fold.
    folds: int = 0
    # Prompts in which any message differs from the client's.
    changed: int = 0
    references: int = 0
    # References that do not read back as a result of their run.
    unreadable: int = 0


def run(
    data: Path, tokenizer: str, profile: str, peer: Path | None, protocol: str, arms: Sequence[str]
) -> bool:
    """Returns whether the promises held. `peer` is Headroom's program."""
    if protocol and protocol not in protocols.PATHS:
        raise AgentMemError(f"There is no protocol {protocol}. Choose from: {', '.join(protocols.PATHS)}")
    if not set(arms) <= set(ARMS) or ("headroom" in arms and not peer):
        raise AgentMemError(f"The arms are {', '.join(ARMS)}. The last needs --headroom")
    meter, peer_name = Meter(tokenizer), peer and f"Headroom {headroom.version(peer)}"
    tallies: dict[str, Tally] = {}

    def rows() -> Iterator[list[object]]:
        for name, runs in _sets(data, meter):
            if not any(each.steps for each in runs):
                raise AgentMemError(f"{data} holds no reply of a model to replay in {name}")
            path = protocols.PATHS[protocol or sessions.PROTOCOLS.get(name, "chat")]
            direct = without_gateway(runs, meter, path)
            yield [name, "Direct", *direct.figures(direct)]
            if "gateway" in (arms or ARMS):
                tallies[name] = tally = replay(runs, meter, path, tokenizer=tokenizer, profile=profile)
                yield [name, "Gateway", *tally.gateway.figures(direct)]
            if "truncation" in (arms or ARMS):
                yield [name, "Truncation", *_truncated(runs, meter).figures(direct)]
            if peer and "headroom" in (arms or ARMS):
                yield [name, peer_name, *_through_headroom(peer, runs, meter, path).figures(direct)]

    print_table(["Runs", "Arm", *FIGURES], rows())
    print_table(
        ["Runs", "Requests", "Changed", "Not extending", "References", "Unreadable"],
        ([name, t.requests, t.changed, t.breaks, t.references, t.unreadable] for name, t in tallies.items()),
    )
    return not any(each.breaks or each.unreadable for each in tallies.values())


def _sets(data: Path, meter: Meter) -> Iterator[tuple[str, list[Trace]]]:
    """Transcripts make one set for each client. Each file of runs is a set of its own."""
    has_traces = (data / "traces").is_dir()
    by_client = (
        {} if has_traces or data.suffix == ".gz" else sessions.as_traces(transcripts.read(data), meter)
    )
    yield from by_client.items()
    if not by_client:
        for path in [data] if data.is_file() else find(data / "traces", "*.jsonl.gz"):
            yield path.name.partition(".")[0], list(traces.read(path))


def _request(trace: Trace, step: int, path: str) -> tuple[JsonObject, JsonObject]:
    """The step's request in this route's protocol, and as the engine would turn it into chat."""
    request = trace.request(step) | {"model": MODEL}
    if protocol := protocols.BY_PATH.get(path):
        return (sent := protocol.request(request)), protocol.as_chat(sent)
    return request, request


def without_gateway(runs: list[Trace], meter: Meter, path: str = protocols.PATHS["chat"]) -> Arm:
    arm = Arm(PrefixCache(meter))
    for trace in runs:
        for step in trace.steps:
            arm.admit(trace, step, _request(trace, step, path)[1])
    return arm


def replay(
    recorded: list[Trace], meter: Meter, path: str = protocols.PATHS["chat"], **settings: object
) -> Tally:
    """The gateway is restarted in the middle of every run."""
    runs, tally = [_Run(each, path) for each in recorded], Tally(Arm(PrefixCache(meter)))
    with ScriptedEngine() as engine, Stack(engine.url, **settings) as stack:
        for each in runs:
            for step in each.trace.steps[: len(each.trace.steps) // 2]:
                _send(stack, engine, each, step, tally)
        stack.restart()
        for each in runs:
            for step in each.trace.steps[len(each.trace.steps) // 2 :]:
                _send(stack, engine, each, step, tally)
            _read_back(stack, each, tally)
    return tally


def _truncated(runs: list[Trace], meter: Meter) -> Arm:
    arm, cut = (
        Arm(PrefixCache(meter)),
        cache(lambda text: baselines.truncated(text, meter, _TRUNCATED_TOKENS)),
    )
    for trace in runs:
        for step in trace.steps:
            arm.admit(
                trace, step, baselines.with_excerpts(trace.request(step), lambda result, _: cut(result))
            )
    return arm


def _through_headroom(program: Path, runs: list[Trace], meter: Meter, path: str) -> Arm:
    arm = Arm(PrefixCache(meter))
    with (
        ScriptedEngine() as engine,
        headroom.running(program, engine.url) as proxy,
        closing(Client(proxy.url)) as client,
    ):
        for each in runs:
            for step in each.steps:
                engine.default = each.messages[step]
                client.call(path, _request(each, step, path)[0])
                first, *later = engine.received
                arm.admit(each, step, first.as_chat)
                for received in later:
                    arm.cache.admit(received.as_chat)
                engine.received.clear()
    return arm


def _send(stack: Stack, engine: ScriptedEngine, run: _Run, step: int, tally: Tally) -> None:
    sent, request = _request(run.trace, step, run.path)
    engine.replies.append(run.trace.messages[step])
    stack.client.call(run.path, sent)
    prompt, before = engine.received[0].as_chat, run.last_prompt
    engine.received.clear()
    tally.requests += 1
    tally.gateway.admit(run.trace, step, prompt)
    if before and not extends(prompt, before):
        tally.breaks += 1
        (logged, *_) = stack.client.call("/ui/api/overview")["requests"]
        tally.folds += logged.get("prefix_break", {}).get("cause") == "fold"
    tally.changed += prompt["messages"] != request["messages"]
    run.last_prompt = prompt
    run.references.update(_REFERENCE.findall("\n".join(texts(prompt))))


def _read_back(stack: Stack, run: _Run, tally: Tally) -> None:
    results = {
        encode(text)
        for text in texts({"messages": [each for each in run.trace.messages if each["role"] == "tool"]})
    }
    for digits in run.references:
        content = stack.client.request("GET", f"/v1/refs/{digits}").content
        tally.references += 1
        is_own = content in results or bool(tally.folds)  # A fold stores arguments and whole steps too.
        tally.unreadable += not is_own or not hashlib.sha256(content).hexdigest().startswith(digits)
