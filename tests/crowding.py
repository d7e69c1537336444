"""A real gateway on engines with small caches, where a test decides how long each request stays."""

import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from agentmem_bench.modelled import ModelledGpu
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.simulation.gpu import Hardware
from agentmem_kv.http_client import Client
from tests.gateway.wire.dialects import DIALECTS
from tests.samples import TOOLS, says, user
from tests.waiting import until

CHAT = "/v1/chat/completions"
CACHE_TOKENS = 20_000
KEYS = "root:acme:root:admin,ada:acme:ada,bob:acme:bob,eve:rival:eve,unused:acme:sdk"
_WORDS = "the order was sent to a shop and came back with one box short".split()


def finite(tokens, count=lambda text: len(text) // 4, **options):
    return ModelledGpu(Hardware(cache_tokens=tokens), count, **options)


def task(name, share=0.6, cache_tokens=CACHE_TOKENS):
    """A conversation's first message, which takes that share of the cache."""
    words = random.Random(name).choices(_WORDS, k=int(share * cache_tokens))
    return user(f"{name}: {' '.join(words)}")


class Gated(ScriptedEngine):
    """A request whose task is in `gates` stays until that gate is opened. A word is a token."""

    def __init__(self, cache_tokens=CACHE_TOKENS, speed=math.inf, **options):
        super().__init__(
            max_model_len=200_000,
            gpu=finite(cache_tokens, lambda text: text.count(" "), speed=speed),
            **options,
        )
        self.gates, self.arrived = {}, []

    def answer(self, request):
        if "prompt" in request.body:
            request = replace(request, body={"messages": [user(request.body["prompt"])]})
        texts = [
            each["content"] or "" for each in request.as_chat.get("messages", ()) if each["role"] == "user"
        ]
        self.arrived.append(name := texts[0].partition(":")[0] if texts else request.path)
        if gate := self.gates.get(name):
            gate.wait()
        return super().answer(request)


class Crowd:
    def __init__(self, engines, stack, threads):
        self.engines, self.engine, self.stack, self._threads = engines, engines[0], stack, threads
        self.gates = {}
        for engine in engines:
            engine.gates = self.gates

    def post(self, path, body, key="ada", headers=None):
        with closing(Client(self.stack.url, {"authorization": f"Bearer {key}"}, 600)) as client:
            return client.request("POST", path, body, headers)

    def body(self, *messages, path=CHAT, **options):
        return DIALECTS[path].request({"model": MODEL, "tools": TOOLS, "messages": [*messages]}) | options

    def ask(self, *messages, path=CHAT, key="ada", headers=None, **options):
        """The response to come."""
        return self._threads.submit(self.post, path, self.body(*messages, path=path, **options), key, headers)

    def occupy(self, name="holder", share=0.6, **options):
        """Returns once that request is inside an engine, where it stays."""
        self.gates[name] = threading.Event()
        answer = self.ask(task(name, share), **options)
        until(lambda: name in self.arrived)
        return answer

    def queue(self, name, **options):
        """Returns once that request waits for a seat."""
        before, answer = self.figures["waiting_requests"], self.ask(task(name), **options)
        self.until_waiting(before + 1)
        return answer

    def until_waiting(self, count):
        until(lambda: self.figures["waiting_requests"] == count, 20)

    def release(self):
        for gate in self.gates.values():
            gate.set()

    def reset(self):
        self.release()
        until(lambda: all(seat["state"] == "idle" for seat in self.figures["seats"]))
        self.gates.clear()
        for engine in self.engines:
            engine.arrived.clear()
            engine.received.clear()
            engine.default = says("Done.")

    @property
    def arrived(self):
        return [name for engine in self.engines for name in engine.arrived]

    def admin(self, method, path, body=None):
        return self.stack.client.request(method, path, body, {"authorization": "Bearer root"})

    @property
    def figures(self):
        return self.admin("GET", "/v1/kv").json()["pressure"]


@contextmanager
def crowd_on(engines, room_tokens=None, **settings):
    with ExitStack() as held:
        upstream = " ".join(held.enter_context(engine).url for engine in engines)
        stack = held.enter_context(Stack(upstream, **{"profile": "fast", "api_keys": KEYS} | settings))
        crowd = Crowd(engines, stack, held.enter_context(ThreadPoolExecutor(32)))
        held.callback(crowd.release)
        room_tokens = room_tokens or sum(engine.gpu.hardware.cache_tokens for engine in engines)
        until(lambda: crowd.figures.get("room_tokens") == room_tokens)
        yield crowd
