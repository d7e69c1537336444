"""An admin's first day, on any number of gateways that share a store."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle
from threading import Event

from agentmem_kv.http_client import Client
from tests.crowding import CHAT, task
from tests.gateway.wire.dialects import DIALECTS
from tests.samples import TOOLS, calls, recall
from tests.waiting import until

ROOT_KEY = "root:acme:root:admin"
COUNTS = ("prompt_tokens", "cached_tokens", "completion_tokens")


def call(url, key, method, path, body=None):
    with closing(Client(url, {"authorization": f"Bearer {key}".strip()})) as client:
        return client.request(method, path, body)


def ask(url, key, name="work", path=CHAT):
    body = DIALECTS[path].request({"model": "scripted", "tools": TOOLS, "messages": [task(name, 0.01)]})
    return call(url, key, "POST", path, body)


def play(engine, urls, restart):
    """`restart` returns the gateways' new URLs."""
    first, last, expected = urls[0], urls[-1], {}
    made = [call(first, "root", "POST", "/v1/keys", {"owner": f"person {at}"}).json() for at in range(25)]
    for at, (key, path) in enumerate(zip(made, cycle(DIALECTS))):
        own = expected[key["owner"]] = Counter()
        for url in [last, first][: 1 + at % 2]:
            engine.replies.extend([calls(recall(grep="box"))] * (at % 5 == 0))
            usage = ask(url, key["key"], path=path).json()["usage"]["agentmem"]
            own.update({name: usage[name] for name in COUNTS}, requests=1)

    def used(url, key):
        owners = call(url, key, "GET", "/v1/usage?since=1d").json()["owners"]
        return {row["owner"]: Counter({name: row[name] for name in (*COUNTS, "requests")}) for row in owners}

    until(lambda: used(first, "root") == expected == used(last, "root"))
    assert used(last, made[1]["key"]) == {"person 1": expected["person 1"]}

    def limit(owner, **limits):
        assert call(first, "root", "PUT", "/v1/loadouts", {"owner": owner, **limits}).status == 200
        until(lambda: owner in str(call(last, "root", "GET", "/v1/loadouts").content))

    limit("person 2", daily_tokens=10)
    refused = ask(last, made[2]["key"], path="/v1/messages")
    assert (refused.status, refused.json()["type"], refused.headers["x-should-retry"]) == (
        429,
        "error",
        "false",
    )
    assert "10 tokens a day (daily_tokens)" in refused.json()["error"]["message"]
    assert 0 < int(refused.headers["retry-after"]) <= 86_400

    limit("person 3", open_requests=2)
    engine.gates["slow"] = gate = Event()
    with ThreadPoolExecutor() as threads:
        slow = [threads.submit(ask, url, made[3]["key"], "slow") for url in (first, last)]
        until(lambda: engine.arrived.count("slow") == 2)
        refusals = [ask(url, made[3]["key"]) for url in urls]
        gate.set()
    assert all(each.status == 429 and b"2 open requests" in each.content for each in refusals)
    for answer in [*(each.result() for each in slow), ask(last, made[3]["key"])]:
        expected["person 3"].update(
            {name: answer.json()["usage"]["agentmem"][name] for name in COUNTS}, requests=1
        )

    assert call(first, "root", "DELETE", f"/v1/keys/{made[4]['id']}").status == 204
    assert ask(first, made[4]["key"]).status == 401
    until(lambda: call(last, made[4]["key"], "GET", "/v1/usage").status == 401, 10)

    for url in restart():
        assert used(url, "root") == expected
        assert [ask(url, made[at]["key"]).status for at in (2, 4)] == [429, 401]
        listed = call(url, "root", "GET", "/v1/keys").json()["keys"]
        assert sorted(each["id"] for each in listed) == sorted(
            each["id"] for each in made if each is not made[4]
        )
        assert not any("key" in each for each in listed)
    return made
