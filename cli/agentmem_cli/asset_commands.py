"""`agentmem-kv assets`: commands for a running gateway's skills, documents and code."""

import base64
import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agentmem_cli.options import Config, Key, Scope, Url, remote_of
from agentmem_kv.errors import AgentMemError, InvalidRequest, Unavailable
from agentmem_kv.text import JsonObject, printable

app = typer.Typer(help="Work with a running gateway's skills, documents and code.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The asset's name.")]
_PROGRESS_S = 5
_QUIET_FILES = 100


class Kind(StrEnum):
    SKILL = "skill"
    WIKI = "wiki"
    CODE = "code"


def _warn(text: str) -> None:
    typer.echo(printable(f"Warning: {text}"), err=True)


def _state(asset: JsonObject) -> str:
    status = f"{asset['status']}: {asset['error']}" if asset["error"] else asset["status"]
    served = (
        f"version {asset['version']} is served, with {asset['files']:,} file{'s' * (asset['files'] != 1)}"
    )
    notes = [served] * bool(asset["version"] and asset["status"] != "archived") + [
        asset["revision"],
        "private" * (asset["visibility"] == "private"),
    ]
    return printable(f"{asset['kind']}:{asset['name']} {', '.join([status, *filter(None, notes)])}")


class _Progress:
    """One line that is redrawn at a terminal, and else a line every few seconds."""

    def __init__(self) -> None:
        self._stage, self._shown = "", 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        line = f"{stage} files: {done:,} of {total:,}"
        if sys.stderr.isatty():
            typer.echo(f"{line}\x1b[K\r", nl=False, err=True)
        elif total > _QUIET_FILES and (stage != self._stage or time.monotonic() > self._shown + _PROGRESS_S):
            self._stage, self._shown = stage, time.monotonic()
            typer.echo(line, err=True)


@app.command()
def add(
    kind: Annotated[Kind, typer.Argument(help="What the folder holds.", case_sensitive=False)],
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder or a git checkout.")],
    name: Annotated[
        str, typer.Option(help="Its name.", show_default="the folder's, or the skill's own")
    ] = "",
    scope: Scope = "default",
    private: Annotated[
        bool | None,
        typer.Option("--private/--shared", help="Who may read it.", show_default="as before, or shared"),
    ] = None,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Add a folder, or sync it again. A folder of skills adds each under its own name."""
    from agentmem_cli import folders, uploading
    from agentmem_kv import assets

    remote, failed, added = remote_of(url, key, config), False, set[str]()
    if not (roots := folders.skill_folders(folder, _warn) if kind == Kind.SKILL else [folder]):
        raise InvalidRequest(f"There is no {assets.SKILL_FILE} in {folder} or below it")
    fields = {
        "scope": scope,
        "kind": kind,
        "selected": True,
        "visibility": "private" if private else "",
    }
    if kind == Kind.CODE:
        fields["revision"] = folders.revision_of(folder)
    for root in roots:
        try:
            if not (files := folders.read_folder(root, kind, _warn)):
                raise InvalidRequest(f"It has no file that belongs in an asset of the kind {kind}")
            own_name = (
                uploading.skill_name(root, files)
                if kind == Kind.SKILL
                else assets.as_name(root.resolve().name)
            )
            if (own_name := (name if root == folder else "") or own_name) in added:
                raise InvalidRequest(f"Another skill in this folder is named {own_name} too")
            added.add(own_name)
            answer = uploading.upload(remote, own_name, fields, files, _Progress())
            if private is False and answer["asset"]["status"] == assets.READY:
                shared = {"scope": scope, "visibility": "shared"}
                answer["asset"] = remote.call("PATCH", remote.path("/v1/assets", own_name), shared)
        except AgentMemError as error:
            if len(roots) == 1 or isinstance(error, Unavailable):
                raise
            typer.echo(printable(f"Error: {root}: {error.message}"), err=True)
            failed = True
            continue
        asset = answer["asset"]
        failed |= asset["status"] == assets.FAILED
        typer.echo("\x1b[K" * sys.stderr.isatty(), nl=False, err=True)
        for warning in asset["warnings"] if asset["status"] == assets.READY else ():
            _warn(f"{asset['name']}/{warning}")
        typer.echo(_state(asset) + ", unchanged" * answer["unchanged"])
    if failed:
        raise typer.Exit(1)


@app.command("list")
def list_(scope: Scope = "default", url: Url = None, key: Key = "", config: Config = None) -> None:
    """List a scope's assets."""
    remote = remote_of(url, key, config)
    found = remote.get(remote.path("/v1/assets", scope=scope))["assets"]
    typer.echo("\n".join(map(_state, found)) or printable(f"The scope {scope} has no assets."))


@app.command()
def export(
    name: Name,
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new or empty folder.")],
    scope: Scope = "default",
    version: Annotated[
        int, typer.Option(min=0, help="Which version.", show_default="the one that is served")
    ] = 0,
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Write an asset's files, byte for byte."""
    from agentmem_kv import assets

    remote = remote_of(url, key, config)
    if folder.exists() and any(folder.iterdir()):
        raise InvalidRequest(f"{folder} is not empty")
    query = {
        "scope": scope,
        "version": version or remote.get(remote.path("/v1/assets", name, scope=scope))["version"],
    }
    files = remote.get(remote.path("/v1/assets", name, "files", **query))["files"]
    for path in filter(assets.is_path, (file["path"] for file in files)):
        (file,) = remote.get(remote.path("/v1/assets", name, "files", path=path, **query))["files"]
        try:
            (target := folder / path).parent.mkdir(parents=True, exist_ok=True)
            target.touch(0o777 if file["executable"] else 0o666)
            target.write_bytes(base64.b64decode(file["content"]))
        except OSError as error:
            raise AgentMemError(f"Cannot write {target}: {error.strerror}") from error
    typer.echo(f"Wrote {len(files):,} files of version {query['version']}.")


@app.command()
def rollback(
    name: Name,
    version: Annotated[int, typer.Argument(min=1, help="The version to serve.")],
    scope: Scope = "default",
    url: Url = None,
    key: Key = "",
    config: Config = None,
) -> None:
    """Serve another version."""
    remote = remote_of(url, key, config)
    typer.echo(
        _state(remote.call("PATCH", remote.path("/v1/assets", name), {"scope": scope, "version": version}))
    )


@app.command()
def purge(
    name: Name, scope: Scope = "default", url: Url = None, key: Key = "", config: Config = None
) -> None:
    """Erase all versions but the one that is served, such as after a secret was taken out."""
    remote = remote_of(url, key, config)
    purged = remote.call("POST", remote.path("/v1/assets", name, "purge"), {"scope": scope})["versions"]
    typer.echo(f"Erased {purged:,} version{'s' * (purged != 1)}.")


@app.command()
def delete(
    name: Name, scope: Scope = "default", url: Url = None, key: Key = "", config: Config = None
) -> None:
    """Delete an asset with all its versions."""
    remote = remote_of(url, key, config)
    remote.call("DELETE", remote.path("/v1/assets", name, scope=scope))
    typer.echo(printable(f"Deleted {name}."))
