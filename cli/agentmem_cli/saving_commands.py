"""`agentmem-kv estimate` and `report`: what the gateway would save, and what it has saved."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from agentmem_cli.options import Config, Key, Since, Until, Url, remote_of
from agentmem_kv.errors import AgentMemError

AsJson = Annotated[bool, typer.Option("--json", help="Print the figures for a program.")]


def estimate(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, help="Transcripts, or folders of them.", show_default="this machine's"),
    ] = None,
    gpu: Annotated[str, typer.Option(metavar="NAME", help="h100, h100-fp8-cache or h200.")] = "h100",
    upstream: Annotated[
        str,
        typer.Option(metavar="URL", help="A vLLM whose size and speed are read instead.", show_default=False),
    ] = "",
    people: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="The size of the team.")] = 24,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="The mean wait that is acceptable.")
    ] = 10,
    tokenizer: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The model's own, as a path or a Hugging Face name.", show_default=False
        ),
    ] = "",
    as_json: AsJson = False,
    html: Annotated[
        Path | None, typer.Option(dir_okay=False, metavar="FILE", help="Also write a page with plots.")
    ] = None,
) -> None:
    """Replay Claude Code's and Codex's transcripts, and show what the gateway would save. Nothing is sent."""
    from agentmem_cli.estimate import hardware, page, running, telling

    machine = hardware.preset(gpu)
    if html and not html.parent.is_dir():
        raise AgentMemError(f"Cannot write {html}: its folder does not exist")
    if upstream:
        machine = hardware.of_engine(upstream, os.environ.get("AGENTMEM_UPSTREAM_API_KEY", ""), machine)
    found = running.estimate(
        paths or [], running.Question(machine, people, wait, tokenizer, html is not None)
    )
    try:
        if html:
            html.write_text(page.page(found), encoding="utf-8")
    except OSError as error:
        raise AgentMemError(f"Cannot write {html}: {error.strerror}") from error
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    else:
        telling.show(found)


def report(
    since: Since = "7d",
    until: Until = "",
    as_json: AsJson = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Show what a running gateway has saved and cost, and any signs that an agent lacked something."""
    from agentmem_cli.report import show

    remote = remote_of(url, key, config, as_admin=True)
    found = remote.get(remote.path("/v1/usage", since=since, until=until, without_days="true"))
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    else:
        show(found)
