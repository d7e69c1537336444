"""`agentmem-kv keys` and `usage`: commands for a running gateway's people."""

import sys
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from agentmem_cli.options import Config, Key, Since, Until, Url, remote_of
from agentmem_kv.text import printable

app = typer.Typer(help="Make, list and revoke a running gateway's keys.", no_args_is_help=True)
_COUNTS = {
    "Requests": "requests",
    "Prompt tokens": "prompt_tokens",
    "Cached": "cached_tokens",
    "Completion": "completion_tokens",
}


@app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="OWNER", help="Whose key it is.", show_default=False)] = "",
    owner: Annotated[
        str, typer.Option(metavar="NAME", help="The same, as an option.", show_default=False)
    ] = "",
    admin: Annotated[bool, typer.Option("--admin", help="It reaches all of the tenant's data.")] = False,
    expires_at: Annotated[
        str,
        typer.Option("--expires-at", metavar="TIME", help="Such as 90d or 2027-06-30.", show_default="never"),
    ] = "",
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Make a key, and print it. It is shown only this once."""
    wanted = {"owner": name or owner, "admin": admin, "expires_at": expires_at}
    made = remote_of(url, key, config, as_admin=True).call("POST", "/v1/keys", wanted)
    typer.echo(f"Made {made['id']}. Only its hash is stored, so hand the key on now.", err=True)
    typer.echo(made["key"])


@app.command("list")
def list_(url: Url = None, key: Key = "", config: Config = None) -> None:
    """Show the tenant's stored keys."""
    for each in remote_of(url, key, config, as_admin=True).get("/v1/keys")["keys"]:
        notes = [
            each["id"],
            each["owner"] or "no owner",
            *["admin"] * each["admin"],
            f"made {each['created_at'][:10]}",
        ]
        if "expires_at" in each:
            notes.append(f"valid until {each['expires_at']}")
        typer.echo("  ".join(map(printable, notes)))


@app.command()
def revoke(
    id_: Annotated[str, typer.Argument(metavar="ID", help="As `keys list` shows it.")],
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Revoke a key for good."""
    remote = remote_of(url, key, config, as_admin=True)
    remote.call("DELETE", remote.path("/v1/keys", id_))
    typer.echo(f"Revoked {id_}")


def usage(
    since: Since = "30d",
    until: Until = "",
    as_csv: Annotated[bool, typer.Option("--csv", help="Write a row for each day, owner and model.")] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Show what each owner has used. A key that is no admin's shows only its owner's."""
    remote = remote_of(url, key, config, as_admin=True)
    if as_csv:
        sys.stdout.buffer.write(remote.content("GET", remote.path("/v1/usage.csv", since=since, until=until)))
        return
    found = remote.get(remote.path("/v1/usage", since=since, until=until))
    columns = (Column(title, justify="right") for title in (*_COUNTS, "Held"))
    table = Table("Owner", *columns, title=f"{found['since']} to {found['until']}, in UTC", box=None)
    for row in (*found["owners"], found["total"] | {"owner": "All"}):
        counts = (f"{row[name]:,}" for name in _COUNTS.values())
        table.add_row(Text(printable(row["owner"] or "no owner")), *counts, f"{row['held_ms'] / 1000:,.0f} s")
    Console().print(table)
