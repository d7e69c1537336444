"""Bringing files into a scope: transcripts, a MEMORY.md, a snapshot or an export."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from agentmem_cli import memory_files
from agentmem_cli.remote import Remote
from agentmem_hooks import events, places
from agentmem_hooks.cleaning import Cleaner
from agentmem_hooks.sending import ROUTE
from agentmem_hooks.spool import as_json
from agentmem_kv import times
from agentmem_kv.echoes import MARK
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.memories import NAME_CHARS, PRIVATE, SHARED, derived_id, iso_time, new_id
from agentmem_kv.redaction import redacted
from agentmem_kv.speakers import users_words
from agentmem_kv.text import JsonObject
from agentmem_kv.transcripts import reading
from agentmem_kv.transcripts.transcript import Transcript

T = TypeVar("T")
_LINKS = ("id", "superseded_by", "derived_from", "conflicts_with", "outdated_by")
_TIMEOUT_S = 600
_BATCH_BYTES = 4_000_000
_MESSAGES, _MEMORIES = 200, 10_000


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


def import_file(remote: Remote, path: Path, scope: str, visibility: str) -> tuple[str, list[str]]:
    """Returns what was done, and what could not be read. An empty `visibility` is the default one."""
    if path.suffix.lower() == ".md":
        visibility = visibility or (PRIVATE if "authorization" in remote.headers else SHARED)
        return _import_markdown(remote, path, scope or "default", visibility), []
    if _is_snapshot(path):
        memories = [
            one | {"visibility": PRIVATE} if visibility == PRIVATE else one for one in read_snapshot(path)
        ]
        memories = as_copied(memories, scope or "default", exported(remote, scope or "default"))
        return f"{add_memories(remote, scope, memories):,} new of {len(memories):,} memories", []
    transcript = reading.read(path)
    if not (messages := [*observed(transcript)]) and (transcript.problems or not transcript.client):
        raise InvalidRequest(
            f"No message could be read from it. {'; '.join(transcript.problems[:3])}".strip()
        )
    scope = scope or (places.repository_scope(transcript.folder) if transcript.folder else "default")
    body = {"scope": scope, "session": transcript.session[:NAME_CHARS], "source": "transcript"}
    sent = (
        json.loads(as_json(body | {"messages": batch} | ({visibility: True} if visibility else {})))
        for batch in _batches(messages, _MESSAGES)
    )
    new = sum(remote.call("POST", ROUTE, one, _TIMEOUT_S)["captured"] for one in sent)
    return f"{new:,} new of {len(messages):,} messages, in the scope {scope}", transcript.problems


def observed(transcript: Transcript) -> Iterator[JsonObject]:
    """As the gateway takes them, and as clean as a hook would send them."""
    cleaner = Cleaner({})
    for thread in transcript.threads:
        for entry in thread.entries:
            if entry.role in ("user", "system") and MARK in entry.text:
                cleaner.note_memories(entry.text[entry.text.index(MARK) :])
            if entry.is_inserted or entry.role == "system":
                continue
            if entry.role == "tool":
                (call,) = entry.calls
                said = events.result(
                    call.name, call.arguments, call.id, "Error: " * entry.failed + entry.text
                )
            elif thread.is_subagent:  # What a subagent is asked are the model's words, and not the user's.
                said = events.message("assistant", users_words(entry.text), interim=True)
            else:
                said = events.message(entry.role, entry.text, interim=bool(entry.calls))
            if cleaned := cleaner.cleaned(said):
                yield cleaned | {"time_ms": entry.time_ms}


def _import_markdown(remote: Remote, path: Path, scope: str, visibility: str) -> str:
    """A note corrects the memory whose id it has, or whose place in the file it has taken."""
    if not (notes := [*memory_files.read_markdown(path.read_text(encoding="utf-8-sig"))]):
        raise InvalidRequest("It holds no note")
    known = {memory["id"]: memory for memory in exported(remote, scope)}
    texts = {" ".join(memory["text"].split()): memory for memory in known.values()}
    # A file's notes are one session, by which the next import knows them.
    session, now_ms = f"{path.name[:100]} {derived_id(str(path.resolve()))[:8]}", times.now_ms()
    earlier = [memory for memory in reversed(known.values()) if memory["session"] == session]
    replaced = memory_files.corrections(earlier, [redacted(note.text) for note in notes])
    new, changed = list[JsonObject](), 0
    for at, note in enumerate(notes):
        own_id = note.id if note.id in known else replaced.get(at) or derived_id(scope, note.id or note.text)
        if same := texts.get(" ".join(redacted(note.text).split())):
            if visibility == SHARED != same["visibility"] and same["session"] == session:
                remote.call("PATCH", f"/v1/memories/{same['id']}", {"visibility": SHARED})
        elif own_id in known and (note.id or at in replaced):
            if note.is_edited:
                corrected = remote.call("PATCH", f"/v1/memories/{own_id}", {"text": note.text})
                changed += corrected["text"] != known[own_id]["text"]
        else:
            # The times keep the file's order. Another owner may have the same note, in private.
            fields = {"kind": note.kind, "time": iso_time(now_ms + at - len(notes)), "visibility": visibility}
            is_free = own_id not in known and (note.id or visibility == SHARED)
            new.append(
                {"id": own_id if is_free else new_id(), "text": note.text, "session": session} | fields
            )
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
