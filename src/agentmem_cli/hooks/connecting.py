"""`agentmem-kv connect`: showing what would change in a client's files, and changing it."""

import difflib
import os
import shutil
import sys
from pathlib import Path

import typer

from agentmem_cli.hooks.clients import Commands, edits
from agentmem_kv.errors import AgentMemError, InvalidRequest
from agentmem_kv.text import printable

_NOTES = {
    "codex": "Codex runs hooks once you trust them there. Until then, only prompts and replies are captured."
}


def own_program() -> list[str]:
    """By its whole path, because a client may have another PATH."""
    script = Path(sys.executable).with_name("agentmem-kv")
    return [str(script)] if script.exists() else [shutil.which("agentmem-kv") or "agentmem-kv"]


def connect(client: str, commands: Commands | None, *, dry_run: bool, asks: bool) -> None:
    """Without commands, it undoes. Nothing is written unless every file can be read."""
    changes = {}
    for path, edit in edits(client, commands).items():
        try:
            before = path.read_text(encoding="utf-8-sig") if path.exists() else ""
            after = edit(before)
        except (OSError, ValueError, TypeError, AttributeError, InvalidRequest) as error:
            raise AgentMemError(f"Nothing was changed, because {path} cannot be edited: {error}") from error
        if after != before:
            changes[path] = after
            # Lines nearby may hold secrets.
            lines = difflib.unified_diff(
                before.splitlines(), after.splitlines(), str(path), str(path), n=0, lineterm=""
            )
            typer.echo(printable("\n".join(lines)))
    if not changes:
        typer.echo("Nothing needs to change.")
    elif not dry_run:
        if asks:
            typer.confirm("Make these changes?", abort=True)
        for path, text in changes.items():
            _replace(path.resolve(), text)
        if commands:
            typer.echo(
                f"Connected. If the gateway has keys, set AGENTMEM_KEY for {client}. --undo reverts this."
            )
        typer.echo(_NOTES.get(client, "") if commands else "Undone.", nl=not commands or client in _NOTES)


def _replace(path: Path, text: str) -> None:
    try:
        if not text:
            path.unlink()
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        (partial := path.with_name(f"{path.name}.{os.getpid()}")).touch(
            path.stat().st_mode if path.exists() else 0o600
        )
        has_crlf = path.exists() and b"\r\n" in path.read_bytes()
        partial.write_text(text, encoding="utf-8", newline="\r\n" if has_crlf else "\n")
        partial.replace(path)
    except OSError as error:
        raise AgentMemError(f"Cannot write {path}: {error.strerror}") from error
