"""The sessions that people take: transcripts with their text, or WEKA's sizes and times."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

from agentmem_bench.datasets.case import read_records
from agentmem_bench.datasets.transcripts import read as read_transcripts
from agentmem_cli.replaying import sessions
from agentmem_cli.replaying.prompts import Meter
from agentmem_cli.replaying.trace import Trace
from agentmem_cli.simulation.fleet import FULL_SHARE, Session, Step
from agentmem_kv.errors import AgentMemError
from agentmem_kv.transcripts.transcript import LONGEST_PAUSE_S


def transcripts(data: Path, meter: Meter, from_tokens: int, window_tokens: int) -> list[Trace]:
    """All have the same head."""
    cut = []
    for trace in sessions.as_traces(read_transcripts(data), meter, together=True).get("", ()):
        sizes = _sizes(trace, meter)
        if fitting := [at for at in trace.steps if from_tokens <= sizes[at] <= window_tokens * FULL_SHARE]:
            cut.append(replace(trace, messages=trace.messages[: fitting[-1] + 1], inherited=fitting[0] - 1))
    if not cut:
        raise AgentMemError(f"{data} holds no transcript of Claude Code or Codex with prompts of that size")
    return cut


def as_session(trace: Trace, meter: Meter) -> Session:
    sizes = _sizes(trace, meter)
    steps = [
        Step(
            trace.pauses_s[at],
            sizes[last] - sizes[1],
            sizes[at] - sizes[last],
            trace.output_tokens[at] or max(sizes[at + 1] - sizes[at], 1),
            "tool_calls" in trace.messages[at],
        )
        for last, at in pairwise([1, *trace.steps])
    ]
    return Session(sizes[1], steps)


def _sizes(trace: Trace, meter: Meter) -> list[int]:
    """Of the prompt before each message, and of all."""
    tools = meter.size({"tools": trace.tools, "messages": []})
    return [*accumulate((meter.size({"messages": [each]}) for each in trace.messages), initial=tools)]


def timings(path: Path, window_tokens: int) -> Iterator[Session]:
    for record in read_records(path):
        steps, is_person = list[Step](), False
        for row in (dict(zip(record["cols"].split(), row, strict=True)) for row in record["rows"]):
            if row["in"] > window_tokens * FULL_SHARE:
                break
            if (own := row["in"] - sessions.HEAD_TOKENS) > 0:
                kept = min(max(row["reusable"] - sessions.HEAD_TOKENS, 0), own - 1)
                last = steps[-1].kept_tokens + steps[-1].new_tokens if steps else 0
                # What was reusable is given in whole blocks, and may be another request's.
                kept = min(last, own - 1) if kept > last - 1000 else kept
                pause_s = min(max(row["think_time"] or 0, 0), LONGEST_PAUSE_S[is_person])
                is_person = row["stop"] != "tool_use"
                steps.append(Step(pause_s, kept, own - kept, min(max(row["out"], 1), 32_000), not is_person))
        if steps:
            yield Session(sessions.HEAD_TOKENS, steps)
