"""Agents that take steps in turn, through a real gateway, on an engine with a cache of a fixed size."""

from contextlib import ExitStack, contextmanager
from itertools import cycle

from agentmem_bench.finite_cache import FiniteCache
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from tests.gateway.wire.dialects import DIALECTS
from tests.samples import TOOLS, step, user
from tests.waiting import until

CHAT = "/v1/chat/completions"
LEAST = 4000
# Six agents have about 73,000 tokens after 30 steps.
SMALL, LARGE = 36_000, 1_000_000


def finite(tokens):
    return FiniteCache(tokens, lambda text: len(text) // 4)


class Team:
    def __init__(self, engine, cache, stacks):
        self.engine, self.cache, self.stacks = engine, cache, stacks
        self.histories = [[user(f"Check the orders of region {number}.")] for number in range(6)]
        self.unaided = finite(cache.capacity_tokens)
        # For each request: its agent, and whether it made a fold.
        self.log = []
        self._turns = cycle(stack for stack in stacks for _ in range(5))

    def work(self, rounds, agents=range(6), path=CHAT, **options):
        for _ in range(rounds):
            for number in agents:
                history = self.histories[number]
                reply, outcome = step(1000 * number + len(history), paragraphs=8)
                self.engine.default = reply
                body = {"model": MODEL, "messages": history, "tools": TOOLS} | options
                self.unaided.admit(body)
                usage = next(self._turns).client.call(path, DIALECTS[path].request(body))["usage"]
                self.log.append((number, usage["agentmem"].get("folded", False)))
                history += [reply, outcome]

    @property
    def folds(self):
        return sum(folded for _, folded in self.log)

    @property
    def prefill_share(self):
        return self.cache.uncached_tokens / self.unaided.uncached_tokens

    @property
    def figures(self):
        return self.stacks[0].client.call("/v1/kv")["pressure"]


@contextmanager
def teams():
    with ExitStack() as held:

        def start(tokens, replicas=1, metrics=True, **settings):
            engine = held.enter_context(ScriptedEngine(max_model_len=60_000, cache=(cache := finite(tokens))))
            if not metrics:
                engine.pages.clear()
            settings = {"profile": "fast", "min_context_budget": LEAST} | settings
            stacks = [held.enter_context(Stack(engine.url, **settings)) for _ in range(replicas)]
            started = Team(engine, cache, stacks)
            until(lambda: not metrics or started.figures.get("room_tokens") == tokens)
            return started

        yield start
