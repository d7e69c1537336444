"""Time, memory and faults."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agentmem_bench.commands.options import (
    Against,
    Data,
    Peer,
    Profile,
    Profiles,
    Protocols,
    Tokenizer,
)
from agentmem_cli.replaying.prompts import TOKENIZER

app = typer.Typer()


@app.command()
def latency(
    data: Data,
    tokenizer: Tokenizer = TOKENIZER,
    profiles: Profiles = None,
    protocols: Protocols = None,
    against: Against = None,
    headroom: Peer = None,
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="Of each of ten conversations.")] = 3,
) -> None:
    """Time round trips to an engine that answers at once, with the gateway and without."""
    from agentmem_bench.speed import latency
    from agentmem_bench.speed.rivals import Rivals

    latency.run(
        data, Rivals(tokenizer, profiles or ["fast"], against, headroom), protocols or ["chat"], rounds
    )


@app.command()
def throughput(
    protocols: Protocols = None,
    against: Against = None,
    headroom: Peer = None,
    seconds: Annotated[int, typer.Option(min=3, metavar="N", help="For each arm and protocol.")] = 15,
) -> None:
    """Count the later turns that sixteen clients get in a second."""
    from agentmem_bench.speed import throughput
    from agentmem_bench.speed.rivals import Rivals

    throughput.run(Rivals(checkout=against, peer=headroom), protocols or ["chat"], seconds)


@app.command()
def neighbours(tokenizer: Tokenizer = TOKENIZER, against: Against = None) -> None:
    """Time one tenant's small results while another tenant sends 18 results of 5 MB at once."""
    from agentmem_bench.speed import neighbours

    neighbours.run(tokenizer, against)


@app.command()
def cliffs(tokenizer: Tokenizer = TOKENIZER) -> None:
    """Time later turns after very large results, and folds of very many messages."""
    from agentmem_bench.speed import cliffs

    cliffs.run(tokenizer)


@app.command()
def scale(tokenizer: Tokenizer = TOKENIZER, profile: Profile = "fast") -> None:
    """Time first sight of generated results of 1 MB and 10 MB, and report the retriever's peak memory."""
    from agentmem_bench import scale

    scale.run(tokenizer, profile)


@app.command()
def tracing() -> None:
    """Time the same requests through a gateway that exports every span, and one that exports none."""
    from agentmem_bench import tracing

    tracing.run()


@app.command()
def events(
    rate: Annotated[int, typer.Option(min=100, metavar="N", help="Block events a second.")] = 20_000,
    seconds: Annotated[int, typer.Option(min=1, metavar="N", help="How long each run lasts.")] = 20,
) -> None:
    """Publish KV events at a steady rate, and report how far the monitor falls behind."""
    from agentmem_bench import events

    events.run(rate, seconds)


@app.command()
def hooks() -> None:
    """Time `agentmem-kv hook` with the gateway up, down and frozen."""
    from agentmem_bench.speed import hooks

    hooks.run()


class Part(StrEnum):
    chaos = "chaos"
    soak = "soak"
    throughput = "throughput"
    growth = "growth"


@app.command()
def faults(
    parts: Annotated[
        list[Part] | None, typer.Option("--part", help="Repeatable.", show_default="all")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the faults and the conversations.")] = 1,
    count: Annotated[int, typer.Option("--faults", min=1, metavar="N", help="Kills and stalls.")] = 200,
    minutes: Annotated[float, typer.Option(min=0.2, help="How long the streams go on.")] = 10,
    history: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Keep every fault, request and prompt, as JSON Lines."
        ),
    ] = None,
) -> None:
    """Check the promises under kills and stalls, then measure many streams, throughput and large inputs.

    It runs on Linux's loopback. The first part needs PostgreSQL's programs and the extra `postgres`.
    """
    from agentmem_bench.faults import chaos, growth, load
    from agentmem_bench.speed import throughput
    from agentmem_bench.speed.rivals import Rivals

    runs = {
        Part.chaos: lambda: chaos.run(seed, count, history),
        Part.soak: lambda: load.soak(60 * minutes),
        Part.throughput: lambda: throughput.run(Rivals(), ["chat"], min(30, 30 * minutes)),
        Part.growth: growth.run,
    }
    passed = [runs[each]() for each in parts or Part]
    if not all(passed):
        raise typer.Exit(1)


@app.command()
def teamwork(
    postgres: Annotated[bool, typer.Option("--postgres", help="With replicas, on PostgreSQL.")] = False,
) -> None:
    """Have 20 agents work through 1,000 dependent actions under kills."""
    from agentmem_bench.faults import teamwork

    if not teamwork.run("postgres" if postgres else "sqlite"):
        raise typer.Exit(1)


@app.command()
def keys(count: Annotated[int, typer.Option(min=1, metavar="N")] = 10_000) -> None:
    """Time the check of a request's key, among many stored keys, and the report over a year."""
    from agentmem_bench import keys

    keys.run(count)
