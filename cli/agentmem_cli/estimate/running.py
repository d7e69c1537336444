"""The estimate, from the files to its figures."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from agentmem_cli.estimate.capacity import Capacity
from agentmem_cli.estimate.hardware import Machine
from agentmem_cli.estimate.playback import playback
from agentmem_cli.estimate.prompts import Arm, Measured, Measuring
from agentmem_cli.replaying import sessions
from agentmem_cli.replaying.prompts import TOKENIZER, Meter
from agentmem_cli.simulation.fleet import FULL_SHARE
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject
from agentmem_kv.transcripts import reading
from agentmem_kv.transcripts.transcript import Transcript

_CURVE = (1 / 6, 1 / 3, 2 / 3, 1, 3 / 2)


@dataclass(frozen=True)
class Question:
    machine: Machine
    # The team's size, and the mean wait for a step that it puts up with.
    people: int
    wait_s: float
    tokenizer: str
    with_curve: bool


def estimate(paths: Sequence[Path], question: Question) -> JsonObject:
    meter, machine, problems = _meter(question.tokenizer), question.machine, list[JsonObject]()
    window_tokens = min(machine.window_tokens, machine.hardware.cache_tokens)
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        files = bar.track(_files(paths), description="Reading")
        transcripts = [found for path in files if (found := _read(path, problems))]
        by_client, count = sessions.as_traces(transcripts, meter), len({each.session for each in transcripts})
        if not (steps := sum(len(trace.steps) for traces in by_client.values() for trace in traces)):
            raise _none_found(paths, problems)
        task = bar.add_task("Replaying", total=steps)
        with playback(meter.counter.name) as gateway:
            measured = Measuring(gateway, meter, window_tokens, lambda: bar.advance(task)).measure(by_client)
        if not measured.direct.sessions:
            raise AgentMemError(
                f"No recorded prompt fits {machine.name}, which takes {window_tokens:,} tokens"
            )
        bar.add_task("Simulating", total=None)
        figures = _figures(measured, question)
    return {
        "sessions": count,
        "steps": measured.steps,
        **figures,
        "team": question.people,
        "wait_s": question.wait_s,
        "assumptions": _assumptions(question, meter, window_tokens),
        "problems": [*problems, *({"file": "", "problem": text} for text in measured.problems)],
    }


def _meter(tokenizer: str) -> Meter:
    """Only a tokenizer that the user names is downloaded."""
    from huggingface_hub import try_to_load_from_cache

    if not tokenizer:
        return Meter(
            TOKENIZER if isinstance(try_to_load_from_cache(TOKENIZER, "tokenizer.json"), str) else ""
        )
    try:
        return Meter(tokenizer)
    except Exception as error:  # The hub and the Rust parser share no narrower base class.
        raise AgentMemError(
            f"Cannot load the tokenizer {tokenizer!r}: {str(error).strip().splitlines()[0]}"
        ) from error


def _files(paths: Sequence[Path]) -> list[Path]:
    found = (file for path in paths or reading.usual_folders() for file in reading.files_in(path))
    return [*{file.resolve(): file for file in found}.values()]


def _read(path: Path, problems: list[JsonObject]) -> Transcript | None:
    try:
        transcript = reading.read(path)
    except OSError as error:
        problems.append({"file": str(path), "problem": f"it cannot be read: {error.strerror}"})
        return None
    if not transcript.client:
        problems.append(
            {"file": str(path), "problem": "it is no transcript of a known version of Claude Code or Codex"}
        )
        return None
    if own := transcript.problems:
        more = f", and {len(own) - 3:,} more" if own[3:] else ""
        problems.append({"file": str(path), "problem": "; ".join(own[:3]) + more})
    has_reply = any(entry.role == "assistant" for thread in transcript.threads for entry in thread.entries)
    return transcript if has_reply else None


def _none_found(paths: Sequence[Path], problems: Sequence[JsonObject]) -> AgentMemError:
    places = " and ".join(map(str, paths or reading.usual_places()))
    named = "".join(f"\n{each['file']}: {each['problem']}" for each in problems[:10])
    return AgentMemError(
        f"Found no transcript of Claude Code or Codex with a reply. Looked for *.jsonl in {places}{named}"
    )


def _figures(measured: Measured, question: Question) -> JsonObject:
    with ProcessPoolExecutor(1, get_context("spawn")) as other_core:
        direct = other_core.submit(_of_arm, measured.direct, question, takes_turns=False)
        gateway = _of_arm(measured.gateway, question, takes_turns=True)
        alone = Capacity(measured.gateway.sessions, question.machine.hardware, takes_turns=False).figures(
            question.people
        )
        figures = {"direct": direct.result(), "gateway": gateway}
    figures["gateway"] |= {
        "blind_steps": measured.blind_steps.blind,
        "steps_that_use_a_result": measured.blind_steps.with_a_need,
        "saved_tokens": dict(measured.sources.most_common()),
        "steps_a_minute_without_turns": round(alone.steps_a_minute, 1),
    }
    return figures


def _of_arm(arm: Arm, question: Question, *, takes_turns: bool) -> JsonObject:
    capacity = Capacity(arm.sessions, question.machine.hardware, takes_turns=takes_turns)
    team = capacity.figures(question.people)
    figures: JsonObject = {
        "prompt_tokens": arm.prompt_tokens,
        "uncached_tokens": arm.uncached_tokens,
        "people": capacity.people(question.wait_s),
        "steps_a_minute": round(team.steps_a_minute, 1),
        "mean_wait_s": round(team.mean_wait_s(), 1),
    }
    if question.with_curve:
        sizes = sorted({max(round(question.people * share), 1) for share in _CURVE})
        figures["curve"] = [[size, round(capacity.figures(size).steps_a_minute, 1)] for size in sizes]
    return figures


def _assumptions(question: Question, meter: Meter, window_tokens: int) -> list[str]:
    machine, counter = question.machine, meter.counter.name
    return [
        "A transcript lacks the system prompt and the tools, so all got one made-up head of"
        f" {sessions.HEAD_TOKENS:,} tokens.",
        (
            f"Tokens were counted by {Path(counter).name}."
            if counter
            else "Tokens were estimated from the text."
        )
        + " --tokenizer takes your model's own.",
        "The model gives the recorded replies, whatever it is shown. Uncached prefill is for a cache"
        " without a limit.",
        f"The GPU is a model of {machine.name}, with a cache of {machine.hardware.cache_tokens:,} tokens:"
        f" {machine.source}.",
        "On it, each person takes one session after another. A session ends at"
        f" {window_tokens * FULL_SHARE:,.0f} tokens,"
        " where its client would compact it. A person's pause counts for at most 10 minutes, and a tool's"
        " for one.",
    ]
