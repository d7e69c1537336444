"""Stored responses, through OpenAI's own packages."""

import asyncio
import json
import sqlite3
from contextlib import closing

import agents
import grpc
import openai
import pytest

from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.v1.gateway_pb2 import ForwardRequest
from agentmem_kv.v1.gateway_pb2_grpc import GatewayServiceStub
from tests.gateway.access.first_day import call as rest
from tests.samples import TOOLS, call, calls, orders_json, recall, reference, says, user
from tests.waiting import until

KEYS = "root:acme:root:admin,ada:acme:ada,bob:acme:bob,eve:globex:ada"
OPTIONS = {
    "model": MODEL,
    "instructions": "Keep a shop.",
    "tools": [{"type": "function"} | each["function"] for each in TOOLS],
}


@pytest.fixture(scope="module")
def shop():
    with (
        ScriptedEngine(max_model_len=60_000) as engine,
        Stack(engine.url, profile="fast", api_keys=KEYS) as stack,
        openai.OpenAI(base_url=stack.url, api_key="unset", max_retries=0) as sdk,
    ):
        stack.engine, stack.sdk = engine, sdk
        yield stack
        assert "Traceback" not in stack.log


def sdk_of(shop, key="ada"):
    return shop.sdk.with_options(base_url=shop.url, api_key=key).responses


def create(shop, given, *replies, key="ada", stream=False, **options):
    shop.engine.replies.extend(replies)
    if not stream:
        return sdk_of(shop, key).create(input=given, **OPTIONS, **options)
    with sdk_of(shop, key).stream(input=given, **OPTIONS, **options) as events:
        assert len({event.response.id for event in events if hasattr(event, "response")}) == 1
        return events.get_final_response()


def script(seed):
    """What the client adds in each step, and the model's rounds."""
    result = {"type": "function_call_output", "call_id": "call00001", "output": orders_json(seed=seed)}
    return [
        ([user(f"Who placed ORD-1007 in shop {seed}?")], [calls(call("list_orders", shop="main"))]),
        ([result], [calls(recall(grep="ORD-1001")), says("Ada did.")]),
        ([user("Where does ORD-1033 go?")], [says("To Oslo.")]),
    ]


def by_id(shop, seed, **options):
    made = []
    for items, replies in script(seed):
        made.append(
            create(shop, items, *replies, previous_response_id=made[-1].id if made else None, **options)
        )
    return made


def stored_rows(shop):
    with closing(sqlite3.connect(shop.data_dir / "store.sqlite")) as connection:
        return [
            connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0]
            for name in ("responses", "response_items")
        ]


@pytest.mark.parametrize("stream", [False, True])
def test_going_on_by_id_gives_the_engine_the_same_prompts_as_resending(shop, stream):
    received, history = shop.engine.received, []
    received.clear()
    made = by_id(shop, stream, stream=stream)
    rest(shop.url, "root", "DELETE", "/v1/tenant")
    for items, replies in script(stream):
        history += items
        history += [each.to_dict() for each in create(shop, history, *replies, store=False).output]
    prompts = [[each.body[name] for name in ("input", "instructions", "tools")] for each in received]
    assert prompts[:4] == prompts[4:]
    assert "[Excerpt of" in json.dumps(prompts[3])
    assert not any(each.body.get("previous_response_id") or each.body.get("store") for each in received)
    assert (made[2].previous_response_id, made[2].output_text) == (made[1].id, "To Oslo.")


def test_a_response_is_fetched_listed_and_deleted_also_after_a_restart(shop):
    before, made = stored_rows(shop), by_id(shop, 10)
    shop.restart()
    sdk = sdk_of(shop)
    assert sdk.retrieve(made[1].id) == made[1]
    listed = [*sdk.input_items.list(made[2].id, order="asc", limit=2)]
    assert [each.type for each in listed] == [
        "message",
        "function_call",
        "function_call_output",
        "message",
        "message",
    ]
    assert (listed[2].output, listed[4].content[0].text) == (orders_json(seed=10), "Where does ORD-1033 go?")
    assert [*sdk.input_items.list(made[2].id)] == listed[::-1]
    sdk.delete(made[0].id)
    with pytest.raises(openai.NotFoundError, match="has been deleted"):
        create(shop, "And?", previous_response_id=made[0].id)
    made.append(create(shop, "And?", previous_response_id=made[2].id))
    assert "ORD-1007 in shop 10" in json.dumps(shop.engine.received[-1].body)
    for each in made[1:]:
        sdk.delete(each.id)
    assert stored_rows(shop) == before


@pytest.mark.parametrize("key", ["bob", "eve", "root"])
def test_only_the_owner_can_use_an_id(shop, key):
    made, sdk = create(shop, "A secret", says("Kept secret.")), sdk_of(shop, key)
    referring = [{"type": "item_reference", "id": made.output[0].id}, user("Say it again.")]
    shop.engine.received.clear()
    for attempt in (
        *(lambda use=use: use(made.id) for use in (sdk.retrieve, sdk.delete, sdk.input_items.list)),
        lambda: create(shop, referring, key=key),
        lambda: create(shop, "On", key=key, previous_response_id=made.id),
        lambda: create(
            shop, "On", key=key, previous_response_id=made.id, extra_headers={"x-agentmem-mode": "off"}
        ),
        lambda: create(shop, "On", key=key, previous_response_id=made.id, prompt={"id": "template"}),
    ):
        with pytest.raises(openai.NotFoundError):
            attempt()
    request = ForwardRequest(path="/v1/responses", body_json=json.dumps({"previous_response_id": made.id}))
    with (
        grpc.insecure_channel(f"127.0.0.1:{shop.grpc_port}") as channel,
        pytest.raises(grpc.RpcError) as refused,
    ):
        next(GatewayServiceStub(channel).Forward(request, metadata=[("authorization", f"Bearer {key}")]))
    assert (refused.value.code(), shop.engine.received) == (grpc.StatusCode.NOT_FOUND, [])
    create(shop, referring)
    assert "Kept secret." in json.dumps(shop.engine.received[-1].body)


def test_nothing_is_stored_against_the_client_s_wish_and_background_is_refused(shop):
    before, off = stored_rows(shop), {"extra_headers": {"x-agentmem-mode": "off"}}
    create(shop, "One", store=False)
    create(shop, "Two", **off)
    assert stored_rows(shop) == before
    first = create(shop, "Three", store=True, stream=True, **off)
    create(shop, "Four", previous_response_id=first.id, **off)
    assert [each["content"] for each in shop.engine.received[-1].body["input"]][::2] == ["Three", "Four"]
    with pytest.raises(openai.BadRequestError, match="'background' is not supported"):
        create(shop, "Five", background=True)


@pytest.mark.parametrize("what", ["original", "conversation", "tenant"])
def test_a_deletion_reaches_the_responses(shop, what):
    last = by_id(shop, what)[-1]
    again = sdk_of(shop).with_raw_response.create(input="And?", previous_response_id=last.id, **OPTIONS)
    path = {
        "original": f"/v1/refs/{reference(orders_json(seed=what))[6:]}",
        "conversation": f"/v1/conversations/{again.headers['x-agentmem-conversation']}",
        "tenant": "/v1/tenant",
    }[what]
    before = stored_rows(shop)
    assert rest(shop.url, "root", "DELETE", path).status == 204
    with pytest.raises(openai.NotFoundError):
        sdk_of(shop).retrieve(last.id)
    assert stored_rows(shop)[1] <= before[1] - 8


def test_retention_reaches_the_responses(start):
    stack = start(retention_days=1e-6, retention_grace_s=1).stack
    for mode in ("auto", "off"):
        stack.client.request(
            "POST", "/v1/responses", {"input": "Hi", "store": True}, {"x-agentmem-mode": mode}
        )
    assert stored_rows(stack)[0] == 2
    until(lambda: stored_rows(stack) == [0, 0])


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_of_openai_s_package_goes_on_by_id(shop, stream):
    @agents.function_tool
    def list_orders(shop: str) -> str:
        """Lists a shop's orders."""
        return orders_json(seed=20)

    async def work():
        async with openai.AsyncOpenAI(base_url=shop.url, api_key="ada") as client:
            agent = agents.Agent(
                "Clerk", tools=[list_orders], model=agents.OpenAIResponsesModel(MODEL, client)
            )
            options = {
                "run_config": agents.RunConfig(tracing_disabled=True),
                "auto_previous_response_id": True,
            }
            if stream:
                first = agents.Runner.run_streamed(agent, "Who placed ORD-1007?", **options)
                assert [event async for event in first.stream_events()]
            else:
                first = await agents.Runner.run(agent, "Who placed ORD-1007?", **options)
            second = await agents.Runner.run(
                agent, "Thanks.", previous_response_id=first.last_response_id, **options
            )
            return first.final_output, second.final_output

    shop.engine.replies.extend([calls(call("list_orders", shop="main")), says("Ada did."), says("Welcome.")])
    assert asyncio.run(work()) == ("Ada did.", "Welcome.")
    prompt = json.dumps(shop.engine.received[-1].body["input"])
    assert [prompt.count(text) for text in ("[Excerpt of", "Ada did.", "Thanks.")] == [1, 1, 1]
