"""`agentmem-kv engines`: commands for the engines behind a running gateway."""

import time
from typing import Annotated

import typer

from agentmem_cli.options import Config, Key, Url, remote_of
from agentmem_kv.text import JsonObject, printable

app = typer.Typer(help="List and drain the engines behind a running gateway.", no_args_is_help=True)
_POLL_S = 0.5


def _state(engine: JsonObject) -> str:
    notes = ["up" if engine["up"] else "down", *["drained"] * engine["drained"]]
    return printable(f"{engine['name']}: {', '.join(notes)}, {engine['running_requests']:,} running")


@app.command("list")
def list_(url: Url = None, key: Key = "", config: Config = None) -> None:
    """Show each engine, and how many requests it is answering."""
    for engine in remote_of(url, key, config, as_admin=True).get("/v1/engines")["engines"]:
        typer.echo(_state(engine))


@app.command()
def drain(
    name: Annotated[str, typer.Argument(help="As `engines list` shows it.")],
    undo: Annotated[bool, typer.Option("--undo", help="Take it back instead.")] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Send an engine no more requests, and wait until it has answered those that it has."""
    remote = remote_of(url, key, config, as_admin=True)
    engine = remote.call("POST", "/v1/engines/drain", {"name": name, "undo": undo})
    while engine["drained"] and engine["running_requests"]:
        time.sleep(_POLL_S)
        engine = next(each for each in remote.get("/v1/engines")["engines"] if each["name"] == name)
    typer.echo(_state(engine))
