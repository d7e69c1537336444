"""`agentmem-kv memories`: commands for a running gateway's memories."""

import json
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agentmem_cli.options import Config, Key, Scope, Share, Url, remote_of
from agentmem_hooks import places
from agentmem_kv.errors import AgentMemError, Forbidden, InvalidRequest, NotFound, Unavailable
from agentmem_kv.text import JsonObject, printable, shorten

app = typer.Typer(help="Work with a running gateway's memories.", no_args_is_help=True)
Limit = Annotated[int, typer.Option(min=1, help="How many to show.")]
Kinds = Annotated[list[str] | None, typer.Option("--kind", help="Only memories of this kind. Repeatable.")]
_SHOWN_CHARS = 300
_PROBLEMS = 10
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
    remote = remote_of(url, key, config, as_admin=rebuild)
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
    body = {"scope": scope, "cap": cap, "dry_run": dry_run}
    outcome = remote_of(url, key, config, as_admin=True).call("POST", "/v1/memories/evict", body, _WAIT_S)
    verb = "Would evict" if dry_run else "Evicted"
    typer.echo(
        "\n".join([*outcome["ids"], f"{verb} {outcome['evicted']:,}, which leaves {outcome['kept']:,}."])
    )


class Format(StrEnum):
    SNAPSHOT = "snapshot"
    MARKDOWN = "markdown"
    JSON = "json"


def _show(memories: list[JsonObject]) -> None:
    for memory in memories:
        text = shorten(" ".join(printable(memory["text"]).split()), _SHOWN_CHARS)
        time = memory["time"][:16].replace("T", " ")
        typer.echo(f"{memory['id']} {time} {memory.get('form', memory['kind'])}: {text}")
    if not memories:
        typer.echo("None.", err=True)


@app.command()
def search(
    query: Annotated[list[str], typer.Argument(help="A question, or the words to look for.")],
    scope: Scope = "default",
    limit: Limit = 10,
    kind: Kinds = None,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Search a scope."""
    body = {"scope": scope, "query": " ".join(query), "limit": limit, "kind": kind or None}
    _show(remote_of(url, key, config).call("POST", "/v1/memories/search", body)["results"])


@app.command("list")
def list_(
    scope: Scope = "default",
    limit: Limit = 50,
    kind: Kinds = None,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """List a scope's latest memories."""
    remote = remote_of(url, key, config)
    _show(remote.get(remote.path("/v1/memories", scope=scope, limit=limit, kind=kind or []))["memories"])


@app.command()
def export(
    file: Annotated[
        Path, typer.Argument(dir_okay=False, help="Where to write it, or - for standard output.")
    ] = Path("-"),
    scope: Scope = "default",
    form: Annotated[
        Format | None,
        typer.Option("--format", help="What to write.", show_default="by the file's suffix, or a snapshot"),
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Also write private memories.")] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Write a scope as a snapshot that diffs well in git, as MEMORY.md, or as JSON."""
    from agentmem_cli import memory_files, memory_import

    memories = [
        one
        for one in memory_import.exported(remote_of(url, key, config), scope)
        if private or one["visibility"] != "private"
    ]
    form = form or {".md": Format.MARKDOWN, ".json": Format.JSON}.get(file.suffix.lower(), Format.SNAPSHOT)
    writers = {Format.SNAPSHOT: memory_files.write_snapshot, Format.MARKDOWN: memory_files.write_markdown}
    content = (
        writers[form](memories) if form in writers else f"{json.dumps({'memories': memories})}\n"
    ).encode(errors="replace")
    try:
        sys.stdout.buffer.write(content) if str(file) == "-" else file.write_bytes(content)
    except OSError as error:
        raise AgentMemError(f"Cannot write {file}: {error.strerror}") from error


@app.command("import")
def import_(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            exists=True, help="Files, or folders of transcripts.", show_default="Claude Code's and Codex's"
        ),
    ] = None,
    scope: Annotated[
        str,
        typer.Option(
            envvar="AGENTMEM_SCOPE",
            metavar="NAME",
            help="The scope.",
            show_default="a transcript's repository, or default",
        ),
    ] = "",
    share: Share = False,
    private: Annotated[
        bool, typer.Option("--private", help="Keep all that is added to this key's owner, a snapshot's too.")
    ] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Add transcripts, a MEMORY.md, a snapshot or an export. Doing it again adds nothing."""
    from agentmem_cli import memory_import
    from agentmem_kv.transcripts.reading import files_in, usual_folders

    remote, failed = remote_of(url, key, config), False
    files = [file for path in paths or usual_folders() for file in files_in(path)]
    if not files:
        raise InvalidRequest("There is no transcript to import. Name a file or a folder")
    for file in files:
        try:
            done, problems = memory_import.import_file(
                remote, file, scope, "private" * private or "shared" * share
            )
        except (Unavailable, Forbidden):
            raise
        except (AgentMemError, OSError, UnicodeError) as error:
            typer.echo(printable(f"Error: {file}: {error}"), err=True)
            failed = True
            continue
        for problem in problems[:_PROBLEMS] + [f"{len(problems) - _PROBLEMS:,} more problems"] * (
            len(problems) > _PROBLEMS
        ):
            typer.echo(printable(f"Warning: {file}: {problem}"), err=True)
        typer.echo(printable(f"{file}: {done}"))
    if failed:
        raise typer.Exit(1)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A snapshot.")],
    scope: Annotated[
        str,
        typer.Option(
            envvar="AGENTMEM_SCOPE",
            metavar="NAME",
            help="The scope.",
            show_default="default, if the snapshot is of it",
        ),
    ] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Make a scope what a snapshot says. Shared memories that it lacks are deleted."""
    from agentmem_cli import memory_import

    remote = remote_of(url, key, config)
    try:
        wanted = memory_import.read_snapshot(file)
    except (OSError, UnicodeError, InvalidRequest) as error:
        raise AgentMemError(f"Nothing was restored, because {file} cannot be read. {error}") from error
    is_named, scope = bool(scope), scope or "default"
    current = memory_import.exported(remote, scope)
    # A copy in the scope has other ids, and is no sign that the snapshot was made of that scope.
    if not is_named and current and {one["id"] for one in current}.isdisjoint(one["id"] for one in wanted):
        raise InvalidRequest(
            f"Nothing was restored, because {file} is not of the scope default. Give --scope"
        )
    wanted = memory_import.as_copied(wanted, scope, current)
    doomed, added = memory_import.differences(current, wanted)
    kept = 0
    if not dry_run:
        # Adding comes first, so that a snapshot which the gateway refuses deletes nothing.
        memory_import.add_memories(remote, scope, wanted)
        for memory_id in doomed:
            try:
                with suppress(NotFound):  # It went with a memory that it was derived from.
                    remote.call("DELETE", f"/v1/memories/{memory_id}")
            except Forbidden:
                kept += 1
        if doomed:
            memory_import.add_memories(remote, scope, wanted)
    typer.echo(
        f"{'It would be' if dry_run else 'Restored:'} {len(doomed) - kept:,} removed, {added:,} added."
    )
    if kept:
        raise AgentMemError(
            f"{kept:,} memories stay as they are, because only their owners or an admin key can change them"
        )


@app.command("make-private")
def make_private(
    scope: Annotated[str, typer.Option(metavar="NAME", help="The scope.", show_default="all")] = "",
    all_owners: Annotated[bool, typer.Option("--all-owners", help="Everyone's. Needs an admin key.")] = False,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Make your shared captures private. Saved facts stay as they are."""
    body = {"scope": scope, "all_owners": all_owners}
    changed = remote_of(url, key, config).call("POST", "/v1/sessions/make-private", body, _WAIT_S)["changed"]
    typer.echo(f"Made {changed:,} episodes private.")


@app.command("scope")
def scope_() -> None:
    """Print the scope that hooks use in this folder."""
    typer.echo(printable(places.repository_scope(".")))
