"""What several benchmarks take."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from agentmem_kv.errors import AgentMemError

Data = Annotated[
    Path, typer.Option(exists=True, metavar="FOLDER", help="The folder that holds the data sets.")
]
Tokenizer = Annotated[str, typer.Option(metavar="NAME", help="The tokenizer that counts.")]
Profile = Annotated[str, typer.Option(metavar="auto|fast|thorough", help="The gateway's profile.")]
Profiles = Annotated[
    list[str] | None, typer.Option("--profile", metavar="NAME", help="Repeatable.", show_default="fast")
]
Protocols = Annotated[
    list[str] | None,
    typer.Option("--protocol", metavar="chat|messages|responses", help="Repeatable.", show_default="chat"),
]
Against = Annotated[
    Path | None, typer.Option(exists=True, file_okay=False, metavar="FOLDER", help="Also run this checkout.")
]
Peer = Annotated[Path | None, typer.Option("--headroom", metavar="PROGRAM", help="Also run this `headroom`.")]
Results = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder that `run` wrote.")]


def need(module: str) -> None:
    if not importlib.util.find_spec(module):
        raise AgentMemError(f"This needs {module}: install the extra `bench`")
