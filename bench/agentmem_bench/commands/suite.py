"""The suite, which runs a matrix on a real engine."""

from pathlib import Path
from typing import Annotated

import typer

from agentmem_bench.commands.options import Data, Results, need
from agentmem_kv.errors import AgentMemError

app = typer.Typer()


@app.command()
def run(
    matrix: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The matrix, in YAML.")],
    data: Data,
    out: Annotated[Path, typer.Option(file_okay=False, metavar="FOLDER", help="Where the results go.")],
    only: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Only runs whose name holds this. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check data and programs, and list the runs.")
    ] = False,
) -> None:
    """Run workloads × models × arms × repeats, each on a cold engine. Runs already in --out are kept."""
    need("nltk")
    from agentmem_bench.suite import runner

    if not runner.run(matrix, data, out, only or [], dry=dry_run):
        raise typer.Exit(1)


@app.command()
def verify(results: Results) -> None:
    """Check a folder of results against its checksums, and its summary against its runs."""
    from agentmem_bench.suite.results import verify

    if problems := verify(results):
        raise AgentMemError("\n".join([f"{results} does not verify:", *problems]))
    typer.echo(f"{results} is whole.")


@app.command()
def figures(
    results: Results,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, metavar="FOLDER", show_default="figures, in RESULTS")
    ] = None,
) -> None:
    """Draw a folder of results, as SVG, PDF and PNG."""
    need("matplotlib")
    from agentmem_bench.suite.figures import draw

    for path in draw(results, out or results / "figures"):
        typer.echo(path)
