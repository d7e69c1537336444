"""Bringing files into a scope: transcripts, a MEMORY.md, a snapshot or an export."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from agentmem_cli import memory_files, places
from agentmem_cli.hooks.running import ROUTE
from agentmem_cli.hooks.spool import as_json
from agentmem_cli.remote import Remote
from agentmem_cli.transcripts import Transcript
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.memories import NAME_CHARS, PRIVATE, PRIVATE_TAG, SHARED, derived_id
from agentmem_kv.text import JsonObject

T = TypeVar("T")
SUFFIXES = (".jsonl", ".json", ".md")
_TIMEOUT_S = 600
_BATCH_BYTES = 4_000_000
_MESSAGES, _MEMORIES, _EARLIER = 200, 10_000, 50


def _batches(items: Sequence[T], most: int) -> Iterator[list[T]]:
    batch, size_bytes = list[T](), 0
    for item in items:
        batch.append(item)
        if (size_bytes := size_bytes + len(as_json(item))) > _BATCH_BYTES or len(batch) == most:
            yield batch
            batch, size_bytes = [], 0
    yield from filter(None, [batch])


def exported(remote: Remote, scope: str) -> list[JsonObject]:
    return list(
        remote.call("GET", remote.path("/v1/memories/export", scope=scope), None, _TIMEOUT_S)["memories"]
    )


def add_memories(remote: Remote, scope: str, memories: Sequence[JsonObject]) -> int:
    """Without a scope, each goes into its own."""
    placed = [memory | {"scope": scope or memory.get("scope", "default")} for memory in memories]
    bodies = ({"memories": batch} for batch in _batches(placed, _MEMORIES))
    return sum(remote.call("POST", "/v1/memories/import", body, _TIMEOUT_S)["imported"] for body in bodies)


def read_snapshot(path: Path) -> list[JsonObject]:
    """All of it or nothing: a line that is lost would look like a memory to delete."""
    text, number = path.read_text(encoding="utf-8-sig"), 0
    try:
        if text.lstrip().startswith('{"memories"') or path.suffix.lower() == ".json":
            return [memory | {} for memory in json.loads(text)["memories"]]
        memories = []
        for line in text.split("\n"):
            number += 1
            if line.strip():
                memories.append((memory := json.loads(line)) | {"id": memory["id"], "text": memory["text"]})
    except (ValueError, KeyError, TypeError) as error:
        raise InvalidRequest(
            f"{f'Line {number}' if number else 'It'} is not as `memories export` writes it"
        ) from error
    return memories


def _is_snapshot(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return path.suffix.lower() == ".json" or file.read(100).lstrip().startswith(
            ('{"time":', '{"memories"')
        )


def import_file(remote: Remote, path: Path, scope: str, *, private: bool) -> tuple[str, list[str]]:
    """Returns what was done, and what could not be read."""
    if path.suffix.lower() == ".md":
        return _import_markdown(remote, path, scope or "default", private), []
    if _is_snapshot(path):
        memories = read_snapshot(path)
        return f"{add_memories(remote, scope, memories):,} new of {len(memories):,} memories", []
    transcript = Transcript.read(path)
    scope = scope or (places.repository_scope(transcript.folder) if transcript.folder else "default")
    body = {
        "scope": scope,
        "session": transcript.session[:NAME_CHARS],
        "source": "transcript",
        "private": private,
    }
    earlier, said, new = list[JsonObject](), 0, 0
    for batch in _batches(transcript.messages, _MESSAGES):
        earlier += (one for one in batch if one["role"] == "context")
        messages = [one for one in batch if one["role"] != "context"]
        sent = json.loads(as_json(body | {"messages": messages, "earlier": earlier[-_EARLIER:]}))
        new += remote.call("POST", ROUTE, sent, _TIMEOUT_S)["captured"]
        earlier += (one for one in messages if PRIVATE_TAG in str(one["text"]).lower())
        said += len(messages)
    return f"{new:,} new of {said:,} messages, in the scope {scope}", transcript.problems


def _import_markdown(remote: Remote, path: Path, scope: str, private: bool) -> str:
    """A note that has an id corrects that memory. A note that is gone deletes nothing."""
    known = {memory["id"]: memory for memory in exported(remote, scope)}
    texts, new, changed = {tuple(memory["text"].split()) for memory in known.values()}, [], 0
    for note in memory_files.read_markdown(path.read_text(encoding="utf-8-sig")):
        if tuple(note.text.split()) in texts:
            continue
        if note.id in known:
            corrected = remote.call("PATCH", f"/v1/memories/{note.id}", {"text": note.text})
            changed += corrected["text"] != known[note.id]["text"]
        else:
            fields = {
                "kind": note.kind,
                "tags": [note.heading[:NAME_CHARS]] * bool(note.heading),
                "visibility": PRIVATE if private else SHARED,
            }
            new.append({"id": derived_id("note", scope, note.text), "text": note.text} | fields)
    return f"{add_memories(remote, scope, new):,} new and {changed:,} corrected memories"


def differences(current: Sequence[JsonObject], wanted: Sequence[JsonObject]) -> tuple[list[str], int]:
    """For a restore: the ids to delete, and how many memories to add. Private ones that it lacks stay."""

    def content(memory: JsonObject) -> str:
        # Only an admin's import keeps these two, and another key gets no reference to see.
        return memory_files.snapshot_line(
            memory | {"owner": None, "pinned_for": None, "source": None, "time": memory.get("time")}
        )

    lines = {memory["id"]: content(memory) for memory in wanted}
    kept = {memory["id"] for memory in current if lines.get(memory["id"]) == content(memory)}
    doomed = [
        one["id"]
        for one in current
        if one["id"] not in kept and (one["visibility"] != PRIVATE or one["id"] in lines)
    ]
    return doomed, len(lines) - len(kept)
