"""`agentmem-kv connect`: showing what would change in a client's files, and changing it."""

import difflib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import typer

from agentmem_hooks import places
from agentmem_hooks.clients import Commands, edits, sharing
from agentmem_kv.errors import AgentMemError, InvalidRequest
from agentmem_kv.text import printable

_NOTES = {
    "codex": "Codex runs hooks once you trust them there. Until then, only prompts and replies are captured."
}


def own_program() -> list[str]:
    """By its whole path, because a client may have another PATH."""
    script = Path(sys.executable).with_name("agentmem-kv")
    return [str(script)] if script.exists() else [shutil.which("agentmem-kv") or "agentmem-kv"]


def connect(client: str, commands: Commands | None, share: bool | None, *, dry_run: bool, asks: bool) -> None:
    """Without commands, it undoes. Either all files change, or none."""
    changes, wanted = dict[Path, str](), edits(client, commands)
    if share is not None or not commands:
        wanted |= sharing(client, share if commands else None)
    for path, edit in wanted.items():
        try:
            before = path.read_text(encoding="utf-8-sig") if path.exists() else ""
            after = edit(before)
        except (OSError, ValueError, TypeError, AttributeError, InvalidRequest) as error:
            raise AgentMemError(f"Nothing was changed, because {path} cannot be edited: {error}") from error
        if after != before:
            changes[path.resolve()] = after
            # Lines nearby may hold secrets.
            old, new = _lines(path, before), _lines(path, after)
            lines = difflib.unified_diff(old, new, str(path), str(path), n=0, lineterm="")
            typer.echo(printable("\n".join(lines)))
    if not changes:
        typer.echo("Nothing needs to change.")
    elif not dry_run:
        if asks:
            typer.confirm("Make these changes?", abort=True)
        _replace(changes, is_undo=not commands)
        if commands:
            typer.echo(
                f"Connected. If the gateway has keys, set AGENTMEM_KEY for {client}. --undo reverts this."
            )
        typer.echo(_NOTES.get(client, "") if commands else "Undone.", nl=not commands or client in _NOTES)


def _lines(path: Path, text: str) -> list[str]:
    """JSON is compared value by value, because one line of it may hold the whole file."""
    if path.suffix != ".json":
        return text.splitlines()
    return sorted(_leaves("", json.loads(text.strip() or "{}")))


def _leaves(place: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{place}.{key}".lstrip("."), item)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for item in value:
            yield from _leaves(f"{place}[]", item)
    else:
        yield f"{place}: {json.dumps(value)}"


def _replace(changes: dict[Path, str], *, is_undo: bool) -> None:
    """All are written beside their places first. An undo deletes only files that `connect` has made."""
    record = Path(places.shares_file()).with_name("created.txt")
    partials = {path: path.with_name(f"{path.name}.{os.getpid()}") for path in changes}
    try:
        made = set(record.read_text(encoding="utf-8").splitlines()) if record.exists() else set()
        made |= {str(path) for path in changes if not path.exists()}
        for path, partial in partials.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.touch(path.stat().st_mode if path.exists() else 0o600)
            has_crlf = path.exists() and b"\r\n" in path.read_bytes()
            partial.write_text(changes[path], encoding="utf-8", newline="\r\n" if has_crlf else "\n")
        for path, partial in partials.items():
            partial.replace(path)
            if (
                is_undo
                and changes[path].strip() in ("", "{}")
                and (str(path) in made or path.suffix == ".js")
            ):
                path.unlink()
                made.discard(str(path))
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text("\n".join(sorted(made)), encoding="utf-8") if made else record.unlink(
            missing_ok=True
        )
    except OSError as error:
        raise AgentMemError(f"Cannot write {error.filename}: {error.strerror}") from error
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()
