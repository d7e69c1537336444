"""People who take sessions over HTTP, each in a thread, and the replies that the engines give them."""

import json
import math
import random
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from agentmem_bench.scripted import MODEL
from agentmem_cli.replaying import blind
from agentmem_cli.replaying.prompts import texts
from agentmem_cli.replaying.trace import Trace
from agentmem_cli.simulation.fleet import DONE_SHARE, Done, Figures, Session, in_order
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client
from agentmem_kv.text import JsonObject

_TIMEOUT_S = 3600


class People:
    def __init__(
        self, work: Sequence[tuple[Trace, Session]], speed: float, seed: int, minutes: float = 0
    ) -> None:
        """They work for so many minutes, or else until enough steps are done."""
        self._speed, self._sessions, self._count = speed, in_order(work, seed), len(work)
        self._wanted = math.inf if minutes else DONE_SHARE * sum(len(session.steps) for _, session in work)
        self._longest_s = 60 * minutes / speed or None
        self._lock, self._is_over = threading.Lock(), threading.Event()
        self.figures = Figures()
        # By session: the step that it is at, and the tokens of that reply.
        self._at: dict[str, tuple[Trace, int, int]] = {}
        # By session and step: the texts of the prompt that reached the engine. Equal texts are kept once.
        self._prompts: dict[tuple[str, int], tuple[Trace, list[str]]] = {}
        self._texts: dict[str, str] = {}
        self._failure: Exception | None = None

    def reply(self, request: JsonObject) -> JsonObject:
        """For an engine."""
        trace, at, written = self._at[request["user"]]
        shown = [self._texts.setdefault(text, text) for text in texts(request)]
        self._prompts.setdefault((request["user"], at), (trace, shown))
        reason = "tool_calls" if "tool_calls" in trace.messages[at] else "stop"
        choice = {"index": 0, "message": trace.messages[at], "finish_reason": reason}
        return {"choices": [choice], "usage": {"completion_tokens": written}}

    def work(self, urls: Sequence[str], owners: Sequence[str], arm: str) -> None:
        """An owner's name is also its key."""
        began = time.monotonic()
        for owner in owners:
            threading.Thread(target=self._person, args=(urls, owner, arm), daemon=True).start()
        self._is_over.wait(self._longest_s)
        self._is_over.set()
        self.figures.seconds = (time.monotonic() - began) * self._speed
        if self._failure or not self.figures.steps:
            raise self._failure or AgentMemError("No step was done in that time")

    def blind_steps(self) -> blind.BlindSteps:
        steps = blind.BlindSteps()
        for (_, at), (trace, shown) in [*self._prompts.items()]:
            needs = blind.needs(trace.request(at), trace.messages[at])
            steps.admit(needs, {"messages": [{"content": "\n".join(shown)}]})
        return steps

    def _person(self, urls: Sequence[str], owner: str, arm: str) -> None:
        try:
            with ExitStack() as held:
                key = {"authorization": f"Bearer {owner}"}
                clients = [held.enter_context(closing(Client(url, key, _TIMEOUT_S))) for url in urls]
                while not self._is_over.is_set():
                    with self._lock:
                        number, (trace, session) = next(self._sessions)
                    sticky = [clients[number % len(clients)]] if arm == "direct" else clients
                    self._take(
                        sticky, owner, f"session-{number}", _copy(trace, number // self._count), session, arm
                    )
        except Exception as error:
            if not self._is_over.is_set():
                self._failure = error
            self._is_over.set()

    def _take(
        self, clients: Sequence[Client], owner: str, name: str, trace: Trace, session: Session, arm: str
    ) -> None:
        named = {"user": name} | ({"program_id": name} if arm == "thunder-agent" else {})
        opening = json.dumps({"model": MODEL, "tools": trace.tools} | named)[:-1].encode()
        messages = [json.dumps(message).encode() for message in trace.messages]
        for at, step in zip(trace.steps, session.steps, strict=True):
            if self._is_over.wait(step.pause_s / self._speed):
                return
            self._at[name], asked = (trace, at, step.output_tokens), time.monotonic()
            body = b'%s, "messages": [%s]}' % (opening, b", ".join(messages[:at]))
            response = random.choice(clients).request(
                "POST", "/v1/chat/completions", body, {"x-session-id": name}
            )
            if response.status != 200:
                raise AgentMemError(f"{arm} answered {response.status}: {response.content[:300]!r}")
            self._note(owner, time.monotonic() - asked, response.json()["usage"])
        if arm == "thunder-agent":
            clients[0].request("POST", "/programs/release", {"program_id": name})

    def _note(self, owner: str, seconds: float, usage: JsonObject) -> None:
        figures, ours = self.figures, usage.get("agentmem", {})
        with self._lock:
            if not self._is_over.is_set():
                figures.steps.append(
                    Done(owner, seconds * self._speed, ours.get("held_ms", 0) / 1000 * self._speed)
                )
                figures.uncached_tokens += (
                    usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
                )
                figures.folds += ours.get("folded", False)
            if len(figures.steps) >= self._wanted:
                self._is_over.set()


def _copy(trace: Trace, number: int) -> Trace:
    """A session that is taken again shares only its head with its earlier self."""
    system, first, *rest = trace.messages
    marked = first | {"content": f"Take {number}. {first['content']}"}
    return replace(trace, messages=[system, marked, *rest]) if number else trace
