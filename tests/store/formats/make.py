"""Writes a small store in the format of the code that is installed, with what it must give back.

    python -m tests.store.formats.make

Run it once for each new format version, and commit both files. They are never made again.
"""

import base64
import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from tests.samples import (
    TOOLS,
    call,
    calls,
    lookup,
    orders_json,
    recall,
    reference,
    result,
    says,
    steps,
    user,
)

SETTINGS = {"profile": "fast", "context_budget": 4000, "api_keys": "key:acme:ada:admin"}
KEY = {"authorization": "Bearer key"}
ASKED = [
    "/v1/assets?scope=shop",
    "/v1/assets/app/callers?scope=shop&symbol=f",
    "/v1/loadouts",
    "/v1/actions?scope=shop",
    "/v1/signals?scope=shop",
    "/v1/keys",
]


def main():
    text = orders_json(40) + "\ud83c\0"
    with ScriptedEngine() as engine, Stack(engine.url, **SETTINGS) as stack:

        def chat(messages, *replies):
            engine.replies.extend(replies)
            body = {"model": MODEL, "messages": list(messages), "tools": TOOLS}
            reply = stack.client.request("POST", "/v1/chat/completions", body, KEY).json()["choices"][0][
                "message"
            ]
            cases.append({"request": body, "prompt": engine.received[-len(replies) or -1].body["messages"]})
            return reply

        cases, messages = (
            [],
            [{"role": "system", "content": "Keep a shop. \r\n"}, *lookup(text, "Who placed ORD-1007?")],
        )
        rounds = (
            calls(recall(ref=reference(text), grep="ORD-1001")),
            calls(call("save", "call00002", text=reference(text))),
        )
        messages += [chat(messages, *rounds), result("Saved", "call00002")]
        chat([*messages, chat(messages, says("Saved it.")), user("Where does ORD-1033 go?")])
        chat([user("A long run."), *steps(50)])
        fact = {"scope": "shop", "text": "Parcels leave at nine", "key": "time", "tags": ["post"]}
        for each in (fact, fact | {"text": "Parcels leave at ten \ud83c"}):
            stack.client.request("POST", "/v1/memories", each, KEY)
        files = [{"path": "a.py", "content": base64.b64encode(b"def f(): ...\ndef g(): f()").decode()}]
        stack.client.request("PUT", "/v1/assets/app?scope=shop", {"kind": "code", "files": files}, KEY)
        loadout = {"owner": "bob", "assets": [{"scope": "shop", "name": "app"}], "daily_tokens": 9}
        stack.client.request("PUT", "/v1/loadouts", loadout, KEY)
        stack.client.request("POST", "/v1/actions", {"scope": "shop", "title": "Pack", "key": "pack"}, KEY)
        stack.client.request(
            "POST", "/v1/actions", {"scope": "shop", "title": "Ship", "after": ["pack"]}, KEY
        )
        stack.client.request("POST", "/v1/signals", {"scope": "shop", "text": "Hurry"}, KEY)
        stack.client.request("POST", "/v1/keys", {"owner": "bob"}, KEY)
        stored = stack.client.request("POST", "/v1/responses", {"input": "Hello \ud83c"}, KEY).json()["id"]
        asked = [*ASKED, f"/v1/responses/{stored}", f"/v1/responses/{stored}/input_items"]
        answers = {path: stack.client.request("GET", path, headers=KEY).json() for path in asked}
        memories = stack.client.request("GET", "/v1/memories/export?scope=shop", headers=KEY).json()[
            "memories"
        ]
        stack.stop()
        with closing(sqlite3.connect(stack.data_dir / "store.sqlite")) as connection:
            ((version,),) = connection.execute("SELECT version_num FROM alembic_version")
        base = Path(__file__).with_name(version)
        base.with_suffix(".sqlite.gz").write_bytes(
            gzip.compress((stack.data_dir / "store.sqlite").read_bytes())
        )
        # A version that did not fold has no fold to keep.
        kept = [
            each for each in cases if each is not cases[-1] or each["prompt"] != each["request"]["messages"]
        ]
        base.with_suffix(".json.gz").write_bytes(
            gzip.compress(
                json.dumps(
                    {"original": text, "cases": kept, "memories": memories, "answers": answers}
                ).encode()
            )
        )


if __name__ == "__main__":
    main()
