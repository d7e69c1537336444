"""`agentmem-kv bench assets`."""

from pathlib import Path
from typing import Annotated

import typer

from agentmem_bench.commands.options import Profile

app = typer.Typer(no_args_is_help=True, help="Measure the code graph.")
Folder = Annotated[Path, typer.Argument(exists=True, file_okay=False)]


@app.command()
def callers(
    projects: Annotated[list[Path], typer.Argument(exists=True, file_okay=False)],
    python: Annotated[
        Path, typer.Option(help="A Python 3.11 or later that has pytest and the projects' needs.")
    ],
) -> None:
    """Compare callers with the calls that Python projects' tests make. It runs those tests."""
    from agentmem_bench.assets import callers

    callers.run(projects, python)


@app.command()
def typescript(
    projects: Annotated[list[Path], typer.Argument(exists=True, file_okay=False)],
    compiler: Annotated[
        Path, typer.Option(exists=True, help="The folder of the npm package `typescript`, version 5.")
    ],
) -> None:
    """Compare callers with what the TypeScript compiler says. It needs Node.js."""
    from agentmem_bench.assets import typescript

    typescript.run(projects, compiler)


@app.command()
def pycg(snippets: Folder) -> None:
    """Compare callees with PyCG's micro-benchmark."""
    from agentmem_bench.assets import pycg

    pycg.run(snippets)


@app.command()
def speed(folder: Folder, profile: Profile = "auto") -> None:
    """Time indexing a copy of a large folder of Python, syncing one change, and questions."""
    from agentmem_bench.assets import speed

    speed.run(folder, profile)
