"""`agentmem-kv bench`. Each benchmark is imported only when it is run, to keep the command quick to start."""

from pathlib import Path
from typing import Annotated

import typer

from agentmem_bench.prompts import TOKENIZER

app = typer.Typer(no_args_is_help=True, help="Measure the gateway on public data. See docs/benchmarks.md.")

Data = Annotated[
    Path, typer.Option(exists=True, metavar="FOLDER", help="The folder that holds the data sets.")
]
Tokenizer = Annotated[str, typer.Option(metavar="NAME", help="The tokenizer that counts.")]
Profile = Annotated[str, typer.Option(metavar="auto|fast|thorough", help="The gateway's profile.")]


@app.command()
def replay(data: Data, tokenizer: Tokenizer = TOKENIZER, profile: Profile = "fast") -> None:
    """Replay recorded agent runs: tokens saved, and whether prompts only grow and references read back.

    --data may also be one file of your own runs, as JSON Lines with `tools` and `messages`.
    """
    from agentmem_bench import replay

    if not replay.run(data, tokenizer, profile):
        raise typer.Exit(1)


@app.command()
def latency(data: Data, tokenizer: Tokenizer = TOKENIZER, profile: Profile = "fast") -> None:
    """Time round trips to an engine that answers at once, with the gateway and without."""
    from agentmem_bench import latency

    latency.run(data, tokenizer, profile)


@app.command()
def prefill(
    data: Data,
    upstream: Annotated[str, typer.Option(metavar="URL", help="A vLLM with --enable-prompt-tokens-details.")],
    profile: Profile = "fast",
) -> None:
    """Count what a real vLLM prefills on LoCoMo, and what it finds cached on the next turn."""
    from agentmem_bench import prefill

    prefill.run(data, upstream, profile)
