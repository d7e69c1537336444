"""What is claimed of vLLM, on vLLM. The model is tiny: these tests count tokens and do not judge answers."""

import json
import re
from contextlib import closing

import openai
import pytest

from agentmem_bench.stack import Stack
from agentmem_kv.http_client import Client
from tests.gateway.wire.dialects import DIALECTS
from tests.real.engines import BLOCK_TOKENS, MODEL, forced_call
from tests.samples import TOOLS, dialogue, lookup, orders, orders_json, prose, says, step, steps, user
from tests.test_command import run

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]

FACTS = {
    3: "Ada: I adopted a greyhound and named him Biscuit.",
    47: "Bo: My sister opened a bakery in Tallinn.",
}
OPTIONS = {"model": MODEL, "tools": TOOLS, "max_tokens": 6, "temperature": 0}


@pytest.fixture(scope="module")
def sdk(vllm):
    with (
        Stack(vllm[0], profile="fast") as stack,
        openai.OpenAI(base_url=stack.url, api_key="unused", max_retries=0) as client,
    ):
        yield client


def test_a_long_result_shrinks_and_the_next_turn_finds_it_cached_under_a_strict_template(vllm, sdk):
    messages = lookup(dialogue(FACTS, days=70), "What is the name of Ada's greyhound?")
    strict = {"extra_body": {"chat_template_kwargs": {"strict": True}}}
    direct = vllm[1].call("/tokenize", {"model": MODEL, "messages": messages, "tools": TOOLS})["count"]
    first = sdk.chat.completions.create(messages=messages, **OPTIONS, **strict)
    assert direct > 20_000
    assert first.usage.prompt_tokens < 0.08 * direct
    # The gateway has found the engine's tokenizer by itself. It leaves out only the template's tokens.
    assert 0 < first.usage.prompt_tokens - first.usage.agentmem["tokens_after"] < 120

    messages += [first.choices[0].message, user("Where did Bo's sister open a bakery?")]
    *_, last = sdk.chat.completions.create(
        messages=messages, stream=True, stream_options={"include_usage": True}, **OPTIONS, **strict
    )
    assert last.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens - 2 * BLOCK_TOKENS
    assert last.usage.prompt_tokens > first.usage.prompt_tokens + 100  # The follow-up evidence.

    with pytest.raises(openai.BadRequestError, match="Roles must alternate"):
        sdk.chat.completions.create(messages=[user("One"), user("Two")], **OPTIONS, **strict)


def test_a_reordered_head_stays_cached_only_through_the_gateway(vllm, sdk):
    def uncached_when_reordered(send, system):
        send(OPTIONS | {"messages": [{"role": "system", "content": system}, user("Hi")]})
        messages = [{"role": "system", "content": system.replace("\n", " \r\n")}, user("Hi")]
        usage = send(OPTIONS | {"messages": messages, "tools": TOOLS[::-1]})["usage"]
        return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]

    assert (
        uncached_when_reordered(lambda body: vllm[1].call("/v1/chat/completions", body), "Direct.\nBe brief.")
        > 3 * BLOCK_TOKENS
    )
    assert (
        uncached_when_reordered(
            lambda body: sdk.chat.completions.create(**body).to_dict(), "Gateway.\nBe brief."
        )
        <= BLOCK_TOKENS
    )


def test_a_forced_call_is_the_same_streamed_and_not(vllm, sdk):
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo"]}},
        "required": ["city"],
        "additionalProperties": False,
    }
    request = OPTIONS | {
        "messages": [user("Weather in Oslo?")],
        "tools": [
            {"type": "function", "function": {"name": "weather", "parameters": schema, "strict": True}}
        ],
        **forced_call(vllm[1], "weather"),
    }
    (whole,) = sdk.chat.completions.create(**request).choices[0].message.tool_calls
    (streamed,) = (
        made
        for chunk in sdk.chat.completions.create(**request, stream=True)
        for made in chunk.choices[0].delta.tool_calls or ()
    )
    assert json.loads(whole.function.arguments) == json.loads(streamed.function.arguments) == {"city": "Oslo"}


def test_a_prompt_that_vllm_refuses_fits_through_the_gateway(sdk):
    request = {"model": MODEL, "messages": lookup(orders_json()), "max_tokens": 1}
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError, match="maximum context length"):
            sdk.chat.completions.create(**request, stream=stream, extra_headers={"x-agentmem-mode": "off"})
    assert sdk.chat.completions.create(**request).usage.prompt_tokens < 1400
    assembled = sdk.post("/assemble", body=request, cast_to=object)
    assert orders()[217]["tracking"] in assembled["request"]["messages"][-1]["content"]


def test_other_routes_reach_vllm(sdk):
    assert [model.id for model in sdk.models.list()] == [MODEL]
    reply = sdk.post(
        "/completions", body={"model": MODEL, "prompt": "One, two,", "max_tokens": 3}, cast_to=object
    )
    assert reply["usage"]["completion_tokens"] == 3


def test_a_clock_line_costs_the_whole_cache_unless_it_is_named(vllm):
    def cached_share(client, name):
        messages, usage = [user(f"{name}. {prose(8, 1)}")], None
        for turn in range(3):
            head = {
                "role": "system",
                "content": f"Current time: 2026-03-01 10:0{turn}:1{len(name)}\n{name}\n{prose(10)}",
            }
            body = OPTIONS | {"messages": [head, *messages], "tools": TOOLS[:: 1 if turn % 2 else -1]}
            reply = client.call("/v1/chat/completions", body)
            messages += [says(reply["choices"][0]["message"]["content"]), user("Go on.")]
            usage = reply["usage"]
        print(name, usage["prompt_tokens_details"]["cached_tokens"], "of", usage["prompt_tokens"])
        return usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"]

    assert cached_share(vllm[1], "Direct") < 0.03
    with Stack(vllm[0], profile="fast") as stack:
        assert cached_share(stack.client, "Unnamed") < 0.03
        done = run("doctor", "--upstream", vllm[0], "--url", stack.url)
    assert (done.returncode, len(re.findall(r"^ok ", done.stdout, re.MULTILINE))) == (0, 9), done.stdout
    assert re.search(r"timestamp at messages\[0\], line 1.*\n +Current time: 2026-03-01 10:02", done.stdout)
    patterns = re.search(r"AGENTMEM_BAND_PATTERNS='(.*)'", done.stdout)[1]
    with Stack(vllm[0], profile="fast", band_patterns=patterns) as stack:
        assert cached_share(stack.client, "Named") >= 0.9


def test_a_fold_s_stated_cost_is_what_vllm_did_not_find_cached(vllm):
    history, last, folds = [user(f"Mind the folds. {prose(6, 77)}")], None, 0
    with Stack(vllm[0], profile="fast", context_budget=3500) as stack:
        for number in range(40):
            response = stack.client.request("POST", "/v1/chat/completions", OPTIONS | {"messages": history})
            usage = response.json()["usage"]
            if usage["agentmem"].get("folded"):
                shown = stack.client.call(f"/ui/api/requests/{response.headers['x-agentmem-request-id']}")
                cached, folds = usage["prompt_tokens_details"]["cached_tokens"], folds + 1
                assert shown["fold"]["cost_tokens"] == usage["prompt_tokens"] - cached
                assert shown["prefix_break"]["cost_tokens"] == shown["fold"]["cost_tokens"]
                # The task stayed where it was, as the page says.
                assert (shown["fold"]["first_message"] > 0, shown["steps"][0].get("folded", False)) == (
                    True,
                    False,
                )
                assert shown["steps"][0]["tokens_before"] < cached < last["prompt_tokens"] - 500
            history, last = [*history, *step(number, paragraphs=4)], usage
    assert folds >= 2


def test_a_run_past_the_window_is_folded_into_a_prompt_that_a_strict_template_takes(vllm, sdk):
    messages = [user("Begin."), *steps(30), says("Halfway."), user("Go on."), *steps(150)]
    strict = {"extra_body": {"chat_template_kwargs": {"strict": True}}}
    # More room for the reply than there is, which vLLM would refuse. It stops at once.
    (end,) = vllm[1].call("/tokenize", {"prompt": "<|im_end|>"})["tokens"]
    options = OPTIONS | {"max_tokens": 8000, "logit_bias": {end: 100}}
    assert (
        2000 < sdk.chat.completions.create(messages=messages, **options, **strict).usage.prompt_tokens < 4096
    )
    with pytest.raises(openai.BadRequestError, match=r"maximum context length.*messages\[0\], from the user"):
        sdk.chat.completions.create(messages=[user(prose(200))], **OPTIONS)


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/responses"])
def test_the_other_protocols_get_views_and_find_their_last_prompt_cached(sdk, path):
    dialect, url = DIALECTS[path], str(sdk.base_url).rstrip("/")
    limit = {"max_tokens" if path == "/v1/messages" else "max_output_tokens": 16}
    history = lookup(dialogue(FACTS, days=70), f"What is the name of Ada's greyhound? {path}")
    with closing(Client(url)) as client:
        first = client.call(
            path, dialect.request({"model": MODEL, "messages": history, "tools": TOOLS}) | limit
        )
        history += [says("Biscuit."), user("Where did Bo's sister open a bakery?")]
        body = dialect.request({"model": MODEL, "messages": history, "tools": TOOLS}) | limit
        *_, closing_event = re.findall(
            r'data: (.*"agentmem".*)', client.request("POST", path, body | {"stream": True}).content.decode()
        )
        if dialect.wire.count_path:
            assert client.call(dialect.wire.count_path, body)["input_tokens"] < 4000
    event = json.loads(closing_event)
    before, later = first["usage"]["agentmem"], event.get("response", event)["usage"]["agentmem"]
    assert before["prompt_tokens"] < 0.1 * before["tokens_before"]
    assert later["cached_tokens"] >= 0.9 * before["prompt_tokens"]
    assert dialect.ask(url, body, stream=True)
