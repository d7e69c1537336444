"""`agentmem-kv hook`. It never fails, and never waits long: an event that cannot be sent stays on disk."""

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import suppress

from agentmem_cli import places
from agentmem_cli.hooks import events, posting
from agentmem_cli.hooks.events import Json
from agentmem_cli.hooks.spool import MAX_WAITING, Spool, as_json

ROUTE = "/v1/sessions/observe"
_DEADLINE_S = 2.0
# Events that waited are sent for this long. The rest follow in the background.
_CATCH_UP_S = 0.03
_BACKGROUND_S = 60.0
_EVENT_BYTES = 32 << 20
# A client shows a model no more of a hook's output.
_CONTEXT_CHARS = 10_000
_SEEN, _EARLIER = 400, 30
_REFUSED_FOR_GOOD = (400, 413)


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
    messages, moment, subject = events.read_event(event)
    messages = [
        message | {"time_ms": time.time_ns() // 1_000_000 + at}
        for at, message in enumerate(messages)
        if message["text"] or message["role"] == "tool"
    ]
    if not (messages or moment):
        return
    spool, session = (
        Spool(options["url"], options["key"]),
        str(event.get("session_id") or event.get("thread-id") or "unknown"),
    )
    state = spool.session(session)
    scope = options["scope"] or places.repository_scope(str(event.get("cwd") or "."))
    body: Json = {
        "scope": scope,
        "session": session,
        "messages": messages,
        "earlier": state.get("earlier", []),
    }
    backlog, own, answer = spool.waiting(), "", Json()
    with suppress(OSError):  # Without a disk, it can still be sent.
        own = spool.add(body) if messages else ""
    for path in backlog[:-MAX_WAITING]:
        spool.drop(path)
    gateway = _Gateway(options["url"], options["key"], spool)
    try:
        if spool.is_paused:
            gateway.send_in_background()
            return
        is_caught_up = gateway.send(backlog, _CATCH_UP_S, _DEADLINE_S)
        seen = state.get("again" if moment == "compact" else "seen", [])
        answer = gateway.post(
            as_json(body | {"moment": moment, "subject": subject, "seen": seen}), own, _DEADLINE_S
        )
        if context := str(answer.get("context", ""))[:_CONTEXT_CHARS]:
            print(
                json.dumps(
                    {
                        "hookSpecificOutput": {
                            "hookEventName": event["hook_event_name"],
                            "additionalContext": context,
                        }
                    }
                ),
                flush=True,
            )
        if not is_caught_up:
            gateway.send_in_background()
    finally:
        spool.keep_session(session, _updated(state, moment, messages, answer))
        if moment == "start":
            spool.forget_old_sessions()


def _updated(
    state: dict[str, list[object]], moment: str, messages: list[Json], answer: Json
) -> dict[str, list[object]]:
    """`seen` are the memories in the model's context. It gets `again` after a compaction."""
    quoted, episodes = (
        ids if isinstance(ids := answer.get(name), list) else [] for name in ("quoted", "episodes")
    )
    # What a reply may repeat: memories, private spans, and the latest question.
    earlier = [
        one
        for one in state.get("earlier", [])
        if isinstance(one, dict)
        and (one["role"] == "context" or "<private>" in one["text"].lower() or moment != "prompt")
    ]
    earlier += [{"role": "context", "text": answer["context"]}] if answer.get("context") else []
    earlier += (events.message("user", message["text"]) for message in messages if message["role"] == "user")
    return {
        "seen": [*([] if moment == "compact" else state.get("seen", [])), *quoted, *episodes][-_SEEN:],
        "again": [*state.get("again", []), *([*quoted, *episodes] if moment == "prompt" else [])][-_SEEN:],
        "earlier": [*earlier[-_EARLIER:]],
    }


def _too_late(*_: object) -> None:
    raise TimeoutError("The gateway did not answer in time. Events wait on disk")


class _Refused(Exception):
    pass


class _Gateway:
    def __init__(self, url: str, key: str, spool: Spool) -> None:
        self._url, self._key, self._spool = url + ROUTE, key, spool

    def post(self, content: bytes, path: str, deadline_s: float) -> Json:
        """`path` is the event's file, which goes once the gateway has it."""
        signal.signal(signal.SIGALRM, _too_late)
        signal.setitimer(signal.ITIMER_REAL, deadline_s)
        try:
            status, answer = posting.post(self._url, self._key, content)
        except OSError as error:
            # A refusal comes at once, so the next hook may as well try.
            if not isinstance(error, ConnectionRefusedError):
                self._spool.pause()
            raise
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        if path and status in (200, *_REFUSED_FOR_GOOD):
            self._spool.drop(path)
        if status != 200:
            raise _Refused(f"The gateway answered {status}: {answer[:300].decode(errors='replace')}")
        return dict(json.loads(answer))

    def send(self, paths: list[str], for_s: float, deadline_s: float) -> bool:
        """Returns whether all were sent."""
        started = time.monotonic()
        for path in paths:
            if time.monotonic() > started + for_s:
                return False
            try:
                with suppress(FileNotFoundError), open(path, "rb") as file:
                    self.post(file.read(), path, deadline_s)
            except _Refused:
                if os.path.exists(path):
                    raise
        return True

    def send_in_background(self) -> None:
        """In one process at a time, which holds none of the client's pipes."""
        lock = os.open(self._spool.folder, os.O_RDONLY)
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fork():
                with suppress(BaseException):
                    os.setsid()
                    for stream in range(3):
                        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
                    while waiting := self._spool.waiting():
                        self.send(waiting, float("inf"), _BACKGROUND_S)
                        self._spool.resume()
                os._exit(0)
