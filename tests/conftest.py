import json
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import openai
import pytest

from agentmem_bench.postgres import Postgres
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from tests.in_process import InProcess
from tests.samples import TOOLS

CONTEXT_TOKENS = 60_000
SMALL_BUDGET = 5000


class Agent:
    """A client of a real gateway, which can also see what reached the scripted engine."""

    def __init__(self, stack, engine):
        self.stack, self.engine = stack, engine
        # A user of its own keeps one test's conversations apart from another's.
        self.defaults = {"model": MODEL, "tools": TOOLS, "user": uuid.uuid4().hex}

    def body(self, messages, **options):
        return {
            name: value
            for name, value in (self.defaults | {"messages": messages} | options).items()
            if value is not None
        }

    def post(self, messages, *replies, headers=None, **options):
        self.engine.received.clear()
        self.engine.replies.clear()
        self.engine.replies.extend(replies)
        return self.stack.client.request(
            "POST", "/v1/chat/completions", self.body(messages, **options), headers
        )

    def complete(self, messages, *replies, **options):
        response = self.post(messages, *replies, **options)
        assert response.status == 200, response.content
        return response.json()

    def chat(self, messages, *replies, **options):
        return self.complete(messages, *replies, **options)["choices"][0]["message"]

    def stream(self, messages, *replies, **options):
        response = self.post(messages, *replies, stream=True, **options)
        assert response.status == 200, response.content
        *events, done = response.content.decode().removesuffix("\n\n").split("\n\n")
        assert done == "data: [DONE]"
        return [json.loads(event.removeprefix("data: ")) for event in events]

    @property
    def prompts(self):
        """What the engine got in each round of the last request."""
        return [each.body for each in self.engine.received]

    @property
    def seen(self):
        return self.prompts[-1]["messages"]


@pytest.fixture(scope="session")
def engine():
    with ScriptedEngine(max_model_len=CONTEXT_TOKENS) as running:
        yield running


@pytest.fixture(autouse=True)
def no_replies_left_over(request):
    """Tests share the engine, and one may script a reply that it proves is never asked for."""
    if "engine" in request.fixturenames and isinstance(
        shared := request.getfixturevalue("engine"), ScriptedEngine
    ):
        shared.replies.clear()


@pytest.fixture(scope="session")
def stack(engine):
    # A socket's path must be short, so this is not below pytest's own folder.
    with TemporaryDirectory() as folder, Stack(engine.url, {"TMPDIR": folder}, profile="fast") as running:
        running.temporary = Path(folder)
        yield running
        assert "Traceback" not in running.log


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture
def agent(stack, engine):
    yield Agent(stack, engine)
    engine.split_text = engine.split_bytes = lambda whole: [whole]


@pytest.fixture
def start(engine):
    """Starts a gateway with settings of its own, and returns its agent."""
    stacks = []

    def start_one(variables=None, **settings):
        engine.replies.clear()
        stacks.append(
            Stack(
                settings.pop("upstream", engine.url), variables, **{"profile": "fast"} | settings
            ).__enter__()
        )
        return Agent(stacks[-1], engine)

    yield start_one
    for each in stacks:
        each.__exit__()


@pytest.fixture
def in_process(stack, engine):
    return InProcess(stack, engine)


@pytest.fixture
def sdk(stack):
    with openai.OpenAI(base_url=stack.url, api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture(scope="session")
def small_stack(engine):
    with Stack(engine.url, profile="fast", context_budget=SMALL_BUDGET) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture
def small(small_stack, engine):
    return Agent(small_stack, engine)
