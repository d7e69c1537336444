import uuid
from urllib.parse import urlencode

import pytest

from agentmem_bench.stack import Stack

KEYS = "ada:acme:ada,bob:acme:bob,root:acme:ops:admin,eve:globex:eve:admin"


class Mate:
    """One key, in one scope."""

    def __init__(self, stack, key, scope):
        self.stack, self.key, self.scope = stack, key, scope

    def using(self, key):
        return Mate(self.stack, key, self.scope)

    def request(self, method, route, /, **fields):
        fields, key = {"scope": self.scope} | fields, {"authorization": f"Bearer {self.key}"}
        fields = {name: value for name, value in fields.items() if value is not None}
        if method == "GET":
            return self.stack.client.request(method, f"/v1/{route}?{urlencode(fields)}", None, key)
        return self.stack.client.request(method, f"/v1/{route}", fields, key)

    def call(self, method, route, /, **fields):
        response = self.request(method, route, **fields)
        assert response.status in (200, 204), response.content
        return response.json() if response.content else None

    def refusal(self, method, route, /, **fields):
        response = self.request(method, route, **fields)
        return response.status, response.json()["error"]["message"]

    def add(self, title, **fields):
        return self.call("POST", "actions", title=title, **fields)["id"]

    def claim(self, **fields):
        return self.call("POST", "actions/claim", **{"agent": self.key} | fields)

    def finish(self, **fields):
        action = self.claim()
        return self.call("POST", f"actions/{action['id']}/complete", token=action["token"], **fields)["title"]

    def status(self, action_id):
        return self.call("GET", f"actions/{action_id}")["status"]


@pytest.fixture(scope="package", params=["sqlite", pytest.param("postgres", marks=pytest.mark.real)])
def team_stack(request, engine):
    url = (
        request.getfixturevalue("postgres").create(f"test_{uuid.uuid4().hex}")
        if request.param == "postgres"
        else ""
    )
    with Stack(engine.url, profile="fast", api_keys=KEYS, database_url=url) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture
def ada(team_stack):
    return Mate(team_stack, "ada", uuid.uuid4().hex)
