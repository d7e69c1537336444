"""What a model is shown, and what it makes of that."""

from pathlib import Path
from typing import Annotated

import typer

from agentmem_bench.commands.options import Data, Profile, Tokenizer, need
from agentmem_cli.replaying.prompts import TOKENIZER

app = typer.Typer()


@app.command()
def evidence(
    data: Data,
    sets: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME",
            help="locomo, outputs, longmemeval, or other-words with -de or -zh. Repeatable.",
            show_default="all",
        ),
    ] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option(
            "--arm",
            metavar="NAME",
            help="full, truncated, recipe, fast, thorough, auto-cold, multilingual, auto-warm, dense-only, "
            "rerank-only or rrf. Repeatable.",
            show_default="all",
        ),
    ] = None,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth question of LoCoMo.")] = 1,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also plot evidence against prompt size. Needs the extra `bench`."),
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the vectors here, for later runs.")
    ] = None,
    question_last: Annotated[
        bool, typer.Option("--question-last", help="Ask after the result, instead of before it.")
    ] = False,
    view_tokens: Annotated[
        int | None,
        typer.Option(min=150, metavar="TOKENS", help="A view's budget.", show_default="the gateway's"),
    ] = None,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Measure how often the prompt holds the evidence, beside baselines and with each stage taken out.

    On `outputs`, it also answers each computed question with one recall call.
    """
    from agentmem_bench import computed, evidence

    if plot:
        need("matplotlib")
    plan = evidence.Plan(
        data, tokenizer, sets or (), arms or (), every, plot, data_dir, question_last, view_tokens
    )
    evidence.run(plan)
    if (not sets or "outputs" in sets) and not computed.run(data, tokenizer):
        raise typer.Exit(1)


@app.command()
def prefill(
    data: Data,
    upstream: Annotated[str, typer.Option(metavar="URL", help="A vLLM with --enable-prompt-tokens-details.")],
    profile: Profile = "fast",
) -> None:
    """Count what a real vLLM prefills on LoCoMo, and what it finds cached on the next turn."""
    from agentmem_bench import prefill

    prefill.run(data, upstream, profile)


@app.command()
def edits(
    upstream: Annotated[str, typer.Option(metavar="URL", help="An engine whose model can call tools.")],
    tokenizer: Tokenizer = TOKENIZER,
    seed: Annotated[int, typer.Option(help="Chooses the numbers in the files.")] = 0,
) -> None:
    """Have a real model make small edits, with every line of the file numbered and with few."""
    from agentmem_bench import edits

    edits.run(upstream, tokenizer, seed)


@app.command()
def tasks(
    upstream: Annotated[str, typer.Option(metavar="URL", help="An engine whose model can call tools.")],
    arms: Annotated[
        list[str] | None,
        typer.Option("--arm", metavar="NAME", help="direct or gateway. Repeatable.", show_default="both"),
    ] = None,
    numbers: Annotated[
        list[int] | None, typer.Option("--task", metavar="N", help="Repeatable.", show_default="all")
    ] = None,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Give a real model small tasks with checkable answers, with the gateway and without."""
    from agentmem_bench import tasks

    tasks.run(upstream, tokenizer, arms or (), numbers or ())


@app.command()
def memory(
    data: Annotated[
        Path | None,
        typer.Option(
            exists=True, metavar="FOLDER", help="The data sets. Without them, only speed is measured."
        ),
    ] = None,
    profile: Annotated[
        str, typer.Option(metavar="fast|thorough", help="`fast` has no dense stream.")
    ] = "thorough",
    memories: Annotated[
        int, typer.Option(min=0, metavar="N", help="The steps in the ten timed scopes. 0 skips them.")
    ] = 100_000,
    code: Annotated[
        Path | None, typer.Option(exists=True, metavar="FOLDER", help="Code to add beside the timed scopes.")
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keeps the timed scopes, for another run.")
    ] = None,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth history.")] = 1,
) -> None:
    """Measure what memory search finds in LongMemEval-S and among changing facts, and its speed."""
    from agentmem_bench.memory import facts, sessions, speed

    if data:
        sessions.run(data, profile, every)
    if data and (data / "factconsolidation").is_dir():
        facts.run(data, profile)
    if memories:
        speed.run(memories, code, data_dir)


@app.command()
def injections(
    data: Annotated[Path, typer.Argument(exists=True, metavar="FOLDER", help="A team's transcripts.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the items, for a judge.")],
    labels: Annotated[
        Path | None, typer.Option(exists=True, metavar="FILE", help="A judge's labels, as JSON Lines.")
    ] = None,
) -> None:
    """Replay transcripts in their order, and count the injected memories that are relevant."""
    from agentmem_bench.memory import injections

    injections.run(data, out, labels)


@app.command()
def consolidation(
    data: Data,
    upstream: Annotated[str, typer.Option(metavar="URL", help="An engine with a real model.")],
    model: Annotated[str, typer.Option(metavar="NAME", help="The model that consolidates and answers.")],
    sessions: Annotated[int, typer.Option(min=1, max=19, metavar="N", help="LoCoMo's sessions to read.")] = 5,
    questions: Annotated[int, typer.Option(min=1, metavar="N", help="The most questions of each set.")] = 25,
) -> None:
    """Have a model answer LoCoMo's and multi-hop questions from memories, before and after consolidation."""
    from agentmem_bench.memory import answers

    answers.run(data, upstream, model, sessions, questions)
