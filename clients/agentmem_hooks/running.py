"""`agentmem-kv hook`. It never fails, and never waits long: an event that cannot be sent stays on disk."""

import json
import os
import sys
import time
from contextlib import suppress

from agentmem_hooks import events, places
from agentmem_hooks.cleaning import Cleaner, State
from agentmem_hooks.events import Json
from agentmem_hooks.sending import Sender
from agentmem_hooks.spool import MAX_WAITING, Spool, as_json, sweep

_DEADLINE_S = 2.0
# Events that waited are sent for this long. The rest follow in the background.
_CATCH_UP_S = 0.03
_EVENT_BYTES = 32 << 20
# A client shows a model no more of a hook's output.
_CONTEXT_CHARS = 10_000
_SEEN = 400


def run_hook(arguments: list[str]) -> None:
    try:
        _serve(arguments)
    except Exception as error:
        print(f"agentmem-kv hook: {error or type(error).__name__}", file=sys.stderr)


def _options(arguments: list[str]) -> dict[str, str]:
    """The flags of `agentmem-kv mcp`, read by hand because a parser takes too long to import."""
    options = {
        name: os.environ.get(f"AGENTMEM_{name.upper()}", "") for name in ("url", "key", "scope", "config")
    }
    words = iter(arguments)
    for word in words:
        name, equals, value = word.removeprefix("--").partition("=")
        if word.startswith("--") and name in options:
            options[name] = value if equals else next(words, "")
        elif word == "--share":
            options["share"] = word
        elif word.startswith("{"):  # Codex's `notify` gives its event as an argument.
            options["event"] = word
        else:
            raise ValueError(f"{word[:40]!r} is no flag of this command")
    options["url"] = (options["url"] or _local_url(options["config"])).rstrip("/").removesuffix("/v1")
    return options


def _local_url(config: str) -> str:
    table = {}
    if config:
        import tomllib

        with open(config, encoding="utf-8-sig") as file:
            table = {key.replace("-", "_"): value for key, value in tomllib.loads(file.read()).items()}
    defaults = {"host": "127.0.0.1", "http_port": table.get("port", 8080), "tls_cert": ""}
    host, port, cert = (
        os.environ.get(f"AGENTMEM_{name.upper()}") or table.get(name, value)
        for name, value in defaults.items()
    )
    return places.local_url(str(host), port, cert)


def _serve(arguments: list[str]) -> None:
    options = _options(arguments)
    event = json.loads(options.get("event") or sys.stdin.buffer.read(_EVENT_BYTES))
    raw, moment, subject = events.read_event(event)
    if not (raw or moment):
        return
    url, folder = options["url"], str(event.get("cwd") or ".")
    spool = Spool(url, options["key"])
    session = str(event.get("session_id") or event.get("thread-id") or "unknown")
    # A subagent has a context of its own.
    seen_by = f"seen {event.get('agent_id') or ''}"
    with spool.session(session) as state:
        cleaned = filter(None, map(Cleaner(state).cleaned, raw))
        messages = [one | {"time_ms": time.time_ns() // 1_000_000 + at} for at, one in enumerate(cleaned)]
    if moment == "prompt":
        subject = str(messages[0]["text"]) if messages else ""
    body: Json = {
        "scope": options["scope"] or places.repository_scope(folder),
        "session": session,
        "messages": messages,
    }
    if "share" in options or places.is_shared(folder):
        body["shared"] = True
    if moment == "start":
        sweep()
    spool.adopt(Spool(url, ""))
    backlog, own = spool.waiting(), ""
    with suppress(OSError):  # Without a disk, it can still be sent.
        own = spool.add(body) if messages else ""
    for path in backlog[:-MAX_WAITING]:
        spool.drop(path)
    gateway = Sender(url, options["key"], spool)
    if spool.is_paused:
        gateway.send_in_background()
        return
    is_caught_up = gateway.send(backlog, _CATCH_UP_S, _DEADLINE_S)
    body |= {
        "moment": moment,
        "subject": subject,
        "seen": state.get("again" if moment == "compact" else seen_by, []),
    }
    if os.environ.get(places.THROUGH_GATEWAY) or os.environ.get("ANTHROPIC_BASE_URL", "").rstrip("/") == url:
        body["has_pins"] = True
    answer = gateway.post(as_json(body), own, _DEADLINE_S)
    with spool.session(session) as state:
        _note_answer(state, seen_by, moment, answer)
    if context := str(answer.get("context", ""))[:_CONTEXT_CHARS]:
        output = {"hookEventName": event["hook_event_name"], "additionalContext": context}
        print(json.dumps({"hookSpecificOutput": output}), flush=True)
    if not is_caught_up:
        gateway.send_in_background()


def _note_answer(state: State, seen_by: str, moment: str, answer: Json) -> None:
    """`seen_by` names the memories in one model's context. It gets those of `again` after a compaction."""
    ids = [*answer.get("quoted", ()), *answer.get("episodes", ())]
    state[seen_by] = [*([] if moment == "compact" else state.get(seen_by, [])), *ids][-_SEEN:]
    if moment == "prompt":
        state["again"] = [*state.get("again", []), *ids][-_SEEN:]
    if answer.get("context"):
        Cleaner(state).note_memories(str(answer["context"]))
