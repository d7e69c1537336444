"""Bringing files into a scope: transcripts, a MEMORY.md, a snapshot or an export."""

import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from agentmem_cli import memory_files, places
from agentmem_cli.hooks import events
from agentmem_cli.hooks.running import ROUTE
from agentmem_cli.hooks.spool import as_json
from agentmem_cli.remote import Remote
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.memories import MARK, NAME_CHARS, PRIVATE, PRIVATE_TAG, SHARED, derived_id, iso_time
from agentmem_kv.speakers import users_words
from agentmem_kv.text import JsonObject
from agentmem_kv.transcripts import reading
from agentmem_kv.transcripts.transcript import Transcript

T = TypeVar("T")
_LINKS = ("id", "superseded_by", "derived_from", "conflicts_with", "outdated_by")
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
    if not memories:
        raise InvalidRequest("It is empty")
    return memories


def _is_snapshot(path: Path) -> bool:
    """Each record of a transcript has a `type`."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = next(filter(str.strip, file), "")
    try:
        return path.suffix.lower() == ".json" or (
            "type" not in (fields := json.loads(first)) and ("text" in fields or "memories" in fields)
        )
    except (ValueError, TypeError, RecursionError):
        return False


def import_file(remote: Remote, path: Path, scope: str, *, private: bool) -> tuple[str, list[str]]:
    """Returns what was done, and what could not be read."""
    if path.suffix.lower() == ".md":
        return _import_markdown(remote, path, scope or "default", private), []
    if _is_snapshot(path):
        memories = [one | {"visibility": PRIVATE} if private else one for one in read_snapshot(path)]
        memories = as_copied(memories, scope or "default", exported(remote, scope or "default"))
        return f"{add_memories(remote, scope, memories):,} new of {len(memories):,} memories", []
    transcript = reading.read(path)
    scope = scope or (places.repository_scope(transcript.folder) if transcript.folder else "default")
    body = {
        "scope": scope,
        "session": transcript.session[:NAME_CHARS],
        "source": "transcript",
        "private": private,
    }
    earlier, said, new = list[JsonObject](), 0, 0
    for batch in _batches([*_messages(transcript)], _MESSAGES):
        earlier += (one for one in batch if one["role"] == "context")
        messages = [one for one in batch if one["role"] != "context"]
        sent = json.loads(as_json(body | {"messages": messages, "earlier": earlier[-_EARLIER:]}))
        new += remote.call("POST", ROUTE, sent, _TIMEOUT_S)["captured"]
        earlier += (one for one in messages if PRIVATE_TAG in str(one["text"]).lower())
        said += len(messages)
    return f"{new:,} new of {said:,} messages, in the scope {scope}", transcript.problems


def _messages(transcript: Transcript) -> Iterator[JsonObject]:
    """As the gateway takes them. A message whose role is "context" showed the model memories."""
    for thread in transcript.threads:
        for entry in thread.entries:
            if entry.role in ("user", "system") and MARK in entry.text:
                yield events.message("context", entry.text)
            if entry.is_inserted or entry.role == "system":
                continue
            if entry.role == "tool":
                (call,) = entry.calls
                output = f"Error: {entry.text}" if entry.failed else entry.text
                yield events.result(call.name, call.arguments, call.id, output, time_ms=entry.time_ms)
            elif (text := users_words(entry.text) if entry.role == "user" else entry.text).strip():
                # What a subagent is asked are the model's words, and not the user's.
                role = "assistant" if thread.is_subagent else entry.role
                yield events.message(role, text, time_ms=entry.time_ms)


def _import_markdown(remote: Remote, path: Path, scope: str, private: bool) -> str:
    """A note that has an id corrects that memory. A note that is gone deletes nothing."""
    known = {memory["id"]: memory for memory in exported(remote, scope)}
    texts, new, changed = {tuple(memory["text"].split()) for memory in known.values()}, list[JsonObject](), 0
    notes, now_ms = (
        [*memory_files.read_markdown(path.read_text(encoding="utf-8-sig"))],
        time.time_ns() // 1_000_000,
    )
    for at, note in enumerate(notes, -len(notes)):
        own_id = note.id if note.id in known else derived_id(scope, note.id or note.text)
        if tuple(note.text.split()) in texts:
            continue
        if own_id not in known:
            # The times keep the file's order.
            fields = {
                "kind": note.kind,
                "time": iso_time(now_ms + at),
                "visibility": PRIVATE if private else SHARED,
            }
            new.append({"id": own_id, "text": note.text} | fields)
        elif note.id and note.is_edited:
            corrected = remote.call("PATCH", f"/v1/memories/{own_id}", {"text": note.text})
            changed += corrected["text"] != known[own_id]["text"]
    return f"{add_memories(remote, scope, new):,} new and {changed:,} corrected memories"


def as_copied(memories: Sequence[JsonObject], scope: str, current: Sequence[JsonObject]) -> list[JsonObject]:
    """A memory that came from another scope has another id here, which the gateway derives like this."""
    present = {memory["id"] for memory in current}

    def here(value: object) -> object:
        if isinstance(value, list):
            return [*map(here, value)]
        return copy if isinstance(value, str) and (copy := derived_id(scope, value)) in present else value

    return [memory | {name: here(memory[name]) for name in _LINKS if name in memory} for memory in memories]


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
