import json
import uuid
from urllib.parse import urlencode

import pytest

from agentmem_bench.scripted import MODEL
from agentmem_bench.stack import Stack
from tests.conftest import Agent
from tests.samples import says, user

KEYS = "ada:acme:ada,bob:acme:bob,root:acme:ops:admin,eve:rival:ada:admin"


class Member:
    """One key's client, with a scope that is the test's own."""

    def __init__(self, agent, key, scope):
        self.agent, self.key, self.scope = agent, key, scope
        self.headers = {"authorization": f"Bearer {key}"}

    def beside(self, key=None, scope=None):
        return Member(self.agent, key or self.key, scope or self.scope)

    def request(self, method, path="", body=None, **query):
        path = f"/v1/memories{path}?{urlencode(query, doseq=True)}"
        return self.agent.stack.client.request(method, path, body, self.headers)

    def call(self, *arguments, **query):
        response = self.request(*arguments, **query)
        assert response.status in (200, 204), response.content
        return response.content and response.json()

    def save(self, text, **fields):
        return self.call("POST", "", {"scope": self.scope, "text": text} | fields)

    def search(self, query, **fields):
        return self.call("POST", "/search", {"scope": self.scope, "query": query} | fields)["results"]

    def found(self, query, **fields):
        return [each["text"] for each in self.search(query, **fields)]

    def listed(self, **query):
        return [each["text"] for each in self.call("GET", scope=self.scope, **query)["memories"]]

    def trail(self, **query):
        events = self.call("GET", "/audit", scope=self.scope, **query)["events"]
        return [(each["action"], each["actor"]) for each in events]

    def chat(self, messages, *replies, **headers):
        own = {
            f"x-agentmem-{name}": value for name, value in ({"scope": self.scope} | headers).items() if value
        }
        return self.agent.chat(messages, *replies, headers=self.headers | own)

    def ask(self, question, reply="Done.", **headers):
        """What the engine saw of a new conversation with injection."""
        self.chat([user(question)], says(reply), inject="true", **headers)
        return json.dumps(self.agent.seen)


@pytest.fixture(scope="session")
def keyed_stack(engine):
    # The policy makes a view of a long search result, which would otherwise be shown whole.
    with Stack(engine.url, profile="fast", api_keys=KEYS, tool_policies={"search": {}}) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture
def ada(keyed_stack, engine):
    return Member(Agent(keyed_stack, engine), "ada", uuid.uuid4().hex)


@pytest.fixture
def bob(ada):
    return ada.beside("bob")


@pytest.fixture
def root(ada):
    return ada.beside("root")


@pytest.fixture
def learner(learning_stack, engine):
    return Member(Agent(learning_stack, engine), "ada", uuid.uuid4().hex)


@pytest.fixture(scope="session")
def learning_stack(engine):
    """It consolidates only when it is asked to."""
    settings = {"consolidation_model": MODEL, "consolidation_idle_s": 100_000, "retention_grace_s": 2}
    with Stack(engine.url, profile="fast", api_keys=KEYS, **settings) as running:
        yield running
        assert "Traceback" not in running.log
