"""Writes a store with a release's own code, and records how that release goes on from it.

    python -m tests.released.make_store CHECKOUT NAME

CHECKOUT is a checkout of the release. The two files that this writes are never made again.
"""

import gzip
import json
import sys
from pathlib import Path

from agentmem_bench.compare import checkout_variables
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from tests.samples import (
    TOOLS,
    call,
    calls,
    lookup,
    orders_json,
    prose,
    recall,
    reference,
    result,
    says,
    step,
    steps,
    user,
)

# A setting that shapes prompts is hashed into node ids, so one of them is not at its default.
SETTINGS = {
    "profile": "fast",
    "context_budget": 6000,
    "view_budget": 700,
    "internal_token": "fixed",
    "api_keys": "key:acme:ada:admin",
}
KEY = {"authorization": "Bearer key"}
ORDERS = orders_json(60)
REF = reference(ORDERS)


def conversations(chat):
    """Yields each conversation's history, with the headers and the options of its requests."""
    system = "Keep a shop. \r\n<agentmem:volatile>It rains.</agentmem:volatile>\nBe brief."
    messages = [{"role": "system", "content": system}, *lookup(ORDERS, "Who placed ORD-1007?")]
    options = {"user": "bo", "cache_salt": "own"}
    mixed = calls(call("save", "call00002", text=REF), recall("recall002", lines="2-4"))
    thought = says("Looking. ", recall(ref=REF, grep="ORD-1001")) | {"reasoning": "I need more."}
    messages += [chat(messages, thought, mixed, **options), result("Saved", "call00002")]
    messages += [chat(messages, **options), user("What is the tracking code of ORD-1033?")]
    yield [*messages, chat(messages, **options)], {}, options

    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    again = [calls(call("list_orders", "call00002", shop="main")), result(ORDERS, "call00002")]
    messages = [user([{"type": "text", "text": "See \ud83c"}, image]), *lookup(ORDERS)[1:], *again]
    yield [*messages, chat(messages)], {}, {}

    long_call = [calls(call("save", "call00099", text=prose(9))), result("Saved", "call00099")]
    for history in ([*long_call, *steps(6, paragraphs=12)], [*steps(90), *long_call, *step(91)]):
        messages = [user(f"A run of {len(history)} messages."), *history]
        yield [*messages, chat(messages)], {}, {}

    scoped = {"x-agentmem-scope": "shop", "x-agentmem-inject": "true"}
    messages = [user("When do parcels leave?")]
    yield [*messages, chat(messages, says("At nine."), headers=scoped)], scoped, {}


def main(checkout, name):
    with ScriptedEngine() as engine, Stack(engine.url, checkout_variables(checkout), **SETTINGS) as stack:

        def body(messages, options):
            return {"model": MODEL, "messages": messages, "tools": TOOLS, **options}

        def chat(messages, *replies, headers=None, **options):
            engine.replies.extend(replies)
            response = stack.client.request(
                "POST", "/v1/chat/completions", body(messages, options), KEY | (headers or {})
            )
            logged.append(response.headers["x-agentmem-request-id"])
            return response.json()["choices"][0]["message"]

        def get(path):
            return stack.client.request("GET", path, headers=KEY).json()

        logged, turns = [], []
        for memory in ({"text": "Parcels leave at nine"}, {"text": "Say thanks", "pinned_for": ["ada"]}):
            stack.client.request("POST", "/v1/memories", memory | {"scope": "shop"}, KEY)
        histories = list(conversations(chat))
        expected = {
            "memories": get("/v1/memories/export?scope=shop"),
            "log": {request_id: get(f"/ui/api/requests/{request_id}") for request_id in logged},
        }
        stack.stop()
        stored = (stack.data_dir / "store.sqlite").read_bytes()
        stack.start()
        for messages, headers, options in histories:
            messages.append(user("Thanks."))
            chat(messages, headers=headers, **options)
            prompt = json.dumps(engine.received[-1].body)
            turns.append({"request": body(messages, options), "headers": headers, "prompt": prompt})
    folder = Path(__file__).parent
    (folder / f"{name}.sqlite.gz").write_bytes(gzip.compress(stored))
    (folder / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(expected | {"turns": turns}).encode()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
