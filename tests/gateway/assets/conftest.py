import base64
import subprocess
import sys
import uuid
from urllib.parse import urlencode

import pytest

from agentmem_bench.stack import Stack, environment
from tests.conftest import Agent
from tests.samples import calls, recall, says, user

KEYS = "ada:acme:ada,bob:acme:bob,root:acme:ops:admin,eve:globex:eve:admin"
CODE = {
    "app/tax.py": "def vat(x):\n    return x\n",
    "app/cart.py": "from app.tax import vat\n\ndef total():\n    return vat(1)\n",
}
WIKI = {
    "index.md": "# Handbook\n\nSee [deploys](ops/deploy.md#freeze) and [[On call]].\n",
    "ops/deploy.md": "# Deploys\n\nUse the pipeline.\n\n## Freeze\n\nNo deploys on Fridays after 14:00.\n",
    "ops/on-call.md": "# On call\n\nThe pager rotates every Tuesday.\n",
}


def skill(name, description, body="Do it well."):
    return {"SKILL.md": f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"}


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


class Member:
    """One key, in one scope."""

    def __init__(self, agent, key, scope):
        self.agent, self.key, self.scope = agent, key, scope
        self.headers = {"authorization": f"Bearer {key}"}

    def using(self, key):
        return Member(self.agent, key, self.scope)

    def request(self, method, route, body=None, **query):
        query = {"scope": self.scope} | query if route.startswith("assets") else query
        return self.agent.stack.client.request(method, f"/v1/{route}?{urlencode(query)}", body, self.headers)

    def call(self, method, route, body=None, **query):
        response = self.request(method, route, body, **query)
        assert response.status in (200, 204), response.content
        return response.json() if response.content else None

    def get(self, route, **query):
        return self.call("GET", route, **query)

    def upload(self, kind, name, files, **fields):
        listed = [
            {
                "path": path,
                "content": base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode(),
            }
            for path, text in files.items()
        ]
        return self.request("PUT", f"assets/{name}", {"kind": kind, "files": listed} | fields)

    def add(self, kind, name, files, **fields):
        response = self.upload(kind, name, files, **fields)
        assert response.status == 200, response.content
        return response.json()["asset"]

    def command(self, *arguments):
        variables = environment({"url": self.agent.stack.url, "key": self.key, "scope": self.scope})
        command = [sys.executable, "-m", "agentmem_cli", *map(str, arguments)]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def chat(self, messages, *replies, scoped=True, **options):
        headers = self.headers | ({"x-agentmem-scope": self.scope} if scoped else {})
        return self.agent.chat(messages, *replies, headers=headers, **options)

    def system(self, **options):
        self.chat([user("Hello")], says("Hi"), **options)
        return "".join(message["content"] for message in self.agent.seen if message["role"] == "system")

    def recall(self, scoped=True, **arguments):
        self.chat([user(uuid.uuid4().hex)], calls(recall(**arguments)), says("Done"), scoped=scoped)
        return self.agent.seen[-1]["content"]


@pytest.fixture(scope="package", params=["sqlite", pytest.param("postgres", marks=pytest.mark.real)])
def keyed_stack(request, engine):
    url = (
        request.getfixturevalue("postgres").create(f"test_{uuid.uuid4().hex}")
        if request.param == "postgres"
        else ""
    )
    with Stack(engine.url, profile="fast", api_keys=KEYS, database_url=url) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture
def ada(keyed_stack, engine):
    return Member(Agent(keyed_stack, engine), "ada", uuid.uuid4().hex)


@pytest.fixture
def own(start):
    """Ada, on a gateway with settings of its own."""
    return lambda **settings: Member(start(api_keys=KEYS, **settings), "ada", "team")
