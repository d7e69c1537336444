"""`agentmem-kv memories`: commands for a running gateway's memories."""

from typing import Annotated

import typer

from agentmem_cli.options import Config, Key, Scope, Url
from agentmem_kv.settings import load_settings
from agentmem_kv.text import printable

app = typer.Typer(help="Work with a running gateway's memories.", no_args_is_help=True)
# A backlog may take a slow model hours.
_WAIT_S = 86_400


@app.command()
def consolidate(
    scope: Scope = "default",
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Withdraw all that was derived, and start again.")
    ] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Distil the scope's new episodes into facts, summaries and procedures now."""
    from agentmem_cli.remote import Remote

    remote = Remote(url, key, load_settings(config), as_admin=rebuild)
    report = remote.call("POST", "/v1/memories/consolidate", {"scope": scope, "rebuild": rebuild}, _WAIT_S)
    for memory in report["memories"]:
        text = " ".join(printable(memory["text"]).split())
        typer.echo(f"{memory['id']} {memory.get('form', memory['kind'])}: {text}")
    cost = report["cost"]
    typer.echo(
        f"Made {len(report['memories']):,}, and dropped {report['dropped']:,} that failed a check."
        f" {cost['calls']:,} calls read {cost['prompt_tokens']:,} tokens,"
        f" {cost['cached_tokens']:,} of them cached, and wrote {cost['completion_tokens']:,}."
    )
    if report["stopped"]:
        typer.echo(f"{report['pending']:,} are left. {printable(report['stopped'])}", err=True)
        raise typer.Exit(1)


@app.command()
def evict(
    scope: Scope = "default",
    cap: Annotated[
        int | None, typer.Option(min=1, help="How many to keep.", show_default="memory_scope_cap")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Delete the scope's least useful episodes, until it is under a cap."""
    from agentmem_cli.remote import Remote

    body = {"scope": scope, "cap": cap, "dry_run": dry_run}
    outcome = Remote(url, key, load_settings(config)).call("POST", "/v1/memories/evict", body, _WAIT_S)
    verb = "Would evict" if dry_run else "Evicted"
    typer.echo(
        "\n".join([*outcome["ids"], f"{verb} {outcome['evicted']:,}, which leaves {outcome['kept']:,}."])
    )
