"""Three owners in two tenants do marked things at random. No mark may reach anyone who may not read it."""

import asyncio
import json
import random
import re
from urllib.parse import urlencode

import pytest

from agentmem_gateway.api.mcp.tools import TOOLS
from tests.conftest import Agent
from tests.gateway.assets.conftest import Member as Uploader
from tests.gateway.assets.conftest import skill
from tests.gateway.memory.conftest import Member
from tests.gateway.memory.test_mcp import over_http, use
from tests.hooks.conftest import Desk
from tests.hooks.test_hook import files_of
from tests.samples import call, calls, orders_json, recall, reference, result, says, user

# Eve is an admin of the other tenant, and has the name of an owner of the first.
KEYS = "ada:acme:ada,bob:acme:bob,eve:rival:ada:admin"
TENANTS = {"ada": {"ada", "bob"}, "bob": {"ada", "bob"}, "eve": {"eve"}}
MARK = re.compile(r"Mark\d+x", re.IGNORECASE)
TOPIC = "harbour"


class World:
    def __init__(self, agent, folder, seed):
        self.agent, self.rng = agent, random.Random(seed)
        # Who may read each mark. And all that might name a thing in a route.
        self.readers, self.names = {}, {"ship", "pages"}
        self.desks = {key: Desk(agent.stack, folder / key) for key in TENANTS}
        for key, desk in self.desks.items():
            desk.variables |= {"key": key, "scope": "team"}

    def member(self, key):
        return Member(Agent(self.agent.stack, self.agent.engine), key, "team")

    def mark(self, readers):
        self.readers[mark := f"mark{1000 + len(self.readers)}x"] = readers
        return mark.capitalize()

    def turn(self, key, shared):
        """A prompt, a command, its output and an answer, which repeats a secret."""
        audience, secret = TENANTS[key] if shared else {key}, self.mark(set())
        form = self.rng.choice(["DB_PASSWORD_PROD={}", "mysql -p{}", "sshpass -p {}", '"SecretString": "{}"'])
        return (
            f"About the {TOPIC}: {self.mark(audience)} <private >{self.mark(set())}</private >",
            f"{form.format(secret)} {self.mark({key})}",
            f"The {TOPIC} file has {self.mark({key})}",
            f"Well, {self.mark(audience)} came out of all that work, for which I used {secret} twice.",
        )

    def chat(self, key, shared):
        prompt, command, output, answer = self.turn(key, shared)
        self.names.add(reference(output := f"{output}\n{orders_json(seed=len(self.readers))}")[6:])
        messages = [user(prompt), calls(call("list_orders", filter=command)), result(output)]
        self.member(key).chat(messages, says(answer), visibility="shared" * shared)

    def hook(self, key, shared):
        prompt, command, output, answer = self.turn(key, shared)
        for event in (
            {"hook_event_name": "UserPromptSubmit", "prompt": prompt},
            {
                "hook_event_name": "PostToolUse",
                "tool_name": "Bash",
                "tool_input": {"command": command},
                "tool_response": output,
            },
            {"hook_event_name": "Stop", "last_assistant_message": answer},
        ):
            self.check(
                key, self.desks[key].run("hook", *["--share"] * shared, given=json.dumps(event)).stdout
            )

    def transcript(self, key, shared):
        prompt, command, output, answer = self.turn(key, shared)
        contents = [
            prompt,
            [{"type": "tool_use", "id": self.mark({key}), "name": "Bash", "input": {"command": command}}],
            [{"type": "tool_result", "tool_use_id": f"Mark{999 + len(self.readers)}x", "content": output}],
            answer,
        ]
        records = [
            {"type": ("user", "assistant")[at % 2], "message": {"content": one}}
            for at, one in enumerate(contents)
        ]
        (file := self.desks[key].folder / "old.jsonl").write_text("\n".join(map(json.dumps, records)))
        assert self.desks[key].run("memories", "import", file, *["--share"] * shared).returncode == 0

    def save(self, key, shared):
        text = f"The {TOPIC} is {self.mark(TENANTS[key] if shared else {key})}, token={self.mark(set())}"
        self.member(key).save(text, kind="fact", visibility="shared" if shared else "private")

    def upload(self, key, shared):
        mark, name = self.mark(TENANTS[key] if shared else {key}), f"s{len(self.readers)}"
        files = skill(name, f"{TOPIC} {mark}", mark) | {".env": self.mark(set())}
        Uploader(self.agent, key, "team").add(
            "skill", name, files, visibility="shared" if shared else "private"
        )
        self.names.add(name)

    def check(self, key, text):
        found = {mark.lower() for mark in MARK.findall(text)}
        assert {mark for mark in found if key not in self.readers[mark]} == set(), text[:2000]
        return found

    def routes(self, key):
        """Every route that the gateway describes, with every name."""
        client, headers = self.agent.stack.client, self.member(key).headers
        paths = client.request("GET", "/openapi.json", headers=headers).json()["paths"]
        for path, operations in paths.items():
            for name in sorted(self.names) if "{" in path else [""]:
                known = {one["name"] for one in operations.get("get", {}).get("parameters", ())}
                query = {"scope": "team", "query": TOPIC, "path": "SKILL.md", "limit": 100}
                for more in ({}, {"all_owners": "true"}, {"owner": "ada"}) if "get" in operations else ():
                    if more.keys() <= known:
                        given = urlencode({field: query[field] for field in known & query.keys()} | more)
                        yield client.request(
                            "GET", f"{re.sub('{.*?}', name, path)}?{given}", headers=headers
                        ).content.decode()
        for more in ({}, {"history": True}, {"all_owners": True}):
            body = {"scope": "team", "query": TOPIC, "limit": 100, "per_session": 100} | more
            yield self.member(key).request("POST", "/search", body).content.decode()

    async def tools(self, key):
        async with over_http(self.member(key)) as client:
            said = [client.instructions or ""]
            for name in sorted(TOOLS.keys() - {"save", "offload", "forget", "recall"}):
                said.append(
                    await use(client, name, **{"query": TOPIC} if "query" in TOOLS[name].properties else {})
                )
            for name in sorted(self.names):
                said += [
                    await use(client, "recall", ref=ref + name, grep="Mark") for ref in ("mem://", "skill:")
                ]
        return said

    def prompts(self, key):
        asks = [
            recall(f"recall{at:03}", ref=ref, query=TOPIC)
            for at, ref in enumerate(["memory", *self.rng.sample(sorted(self.names), 9)])
        ]
        self.member(key).chat([user(f"What of the {TOPIC}?")], calls(*asks), says("Ok."), inject="true")
        yield json.dumps(self.agent.seen)
        for name, fields in (("SessionStart", {}), ("UserPromptSubmit", {"prompt": TOPIC})):
            yield self.desks[key].hook(name, session="last", **fields)


@pytest.mark.parametrize(
    "seed", [1, pytest.param(2, marks=pytest.mark.real), pytest.param(3, marks=pytest.mark.real)]
)
def test_no_mark_reaches_anyone_who_may_not_read_it(start, tmp_path, seed):
    world = World(start(api_keys=KEYS), tmp_path, seed)
    acts = [
        (act, shared)
        for act in (world.chat, world.hook, world.transcript, world.save, world.upload)
        for shared in (False, True)
    ]
    world.rng.shuffle(acts)
    for at, (act, shared) in enumerate([*acts, *acts[:5]]):
        act(["ada", "bob", "eve"][at % 3], shared)
    for key in TENANTS:
        world.names.update(
            one["id"] for one in world.member(key).call("GET", scope="team", limit=1000)["memories"]
        )
    for key in TENANTS:
        said = [*world.routes(key), *asyncio.run(world.tools(key)), *world.prompts(key)]
        seen = set().union(*(world.check(key, text) for text in said))
        assert {
            mark for mark, readers in world.readers.items() if len(readers) > 1 and key in readers
        } <= seen
        assert MARK.findall(json.dumps(files_of(world.desks[key]))) == []
