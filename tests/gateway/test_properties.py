"""The promises, on seeded random conversations."""

import json
import random
import re

import pytest

from agentmem_cli.replaying.prompts import extends
from tests.samples import (
    WORDS,
    call,
    calls,
    dialogue,
    lookup,
    orders_json,
    prose,
    recall,
    reference,
    result,
    says,
    user,
)

ODD_CHARACTERS = "\0\r\n\t \"'\\{}[]<>,;:|\ufeff\u2028\ud800\udfff\x1b\x85é日本語🙂⋯"


def random_result(rng):
    seed = rng.randrange(10**6)
    text = rng.choice([orders_json(80, seed), prose(50, seed), dialogue(days=8, seed=seed)])
    characters = list(text[: rng.randrange(len(text) * 3 // 4, len(text) + 1)])
    for _ in range(rng.choice([0, 3, 300, 5000])):
        characters.insert(rng.randrange(len(characters)), rng.choice(ODD_CHARACTERS))
    # JSON joins a pair of surrogates into one character, before the gateway sees them.
    return json.loads(json.dumps("".join(characters)))


def random_recall(rng, call_id):
    selectors = [
        {"grep": rng.choice(WORDS)},
        {"query": rng.choice(WORDS)},
        {"lines": "3-9"},
        {"path": "/page"},
        {},
    ]
    return recall(call_id, **rng.choice(selectors))


def random_rounds(rng, references, step):
    """What the model does in answer to one request."""
    rounds = [
        says(
            rng.choice([None, "Looking. "]),
            *(random_recall(rng, f"r{step}x{n}x{k}") for k in range(rng.randint(1, 2))),
        )
        for n in range(rng.choice([0, 0, 1, 2]))
    ]
    own = [
        call("save", f"c{step}x{n}", text=rng.choice([*references, "plain 🙂", 'a "quote"\n']))
        for n in range(rng.choice([0, 1, 1, 3]))
    ]
    if own and rng.random() < 0.3:
        own.insert(rng.randint(0, len(own)), random_recall(rng, f"m{step}"))
    last = says(rng.choice([None, "Next: 日本語 🙂"]) if own else f"Answer {step} é.", *own)
    return [*rounds, last | ({"reasoning": f"Thinking {step}."} if rng.random() < 0.5 else {})]


def splitter(rng):
    def split(whole):
        cuts = sorted(rng.sample(range(len(whole) + 1), min(len(whole), rng.choice([0, 2, 40]))))
        return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, len(whole)], strict=True)]

    return split


def joined(chunks):
    message, reasons = {"role": "assistant", "content": None}, []
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        reasons += filter(None, [choice.get("finish_reason")])
        for name in ("content", "reasoning"):
            if choice["delta"].get(name):
                message[name] = (message.get(name) or "") + choice["delta"][name]
        for made in choice["delta"].get("tool_calls", ()):
            assert made.pop("index") == len(message.setdefault("tool_calls", []))
            message["tool_calls"].append(made)
    return message, reasons


@pytest.mark.parametrize("seed", range(40))
def test_whatever_a_result_holds_it_reads_back_byte_for_byte(agent, seed):
    text = random_result(random.Random(seed))
    response = agent.post(lookup(text), calls(call("save", "call00002", text=reference(text))))
    digits, seen = reference(text).removeprefix("mem://"), agent.seen[-1]["content"]
    assert seen == text or re.findall(r"mem://(\w+)", seen) == [digits]
    assert "x-agentmem-degraded" not in response.headers
    assert agent.stack.client.request("GET", f"/v1/refs/{digits}").content == text.encode(
        "utf-8", "surrogatepass"
    )
    assert json.loads(response.json()["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]) == {
        "text": text
    }


@pytest.mark.parametrize("seed", range(15))
def test_every_prompt_extends_the_one_before_and_the_client_sees_nothing_of_it(agent, seed):
    rng = random.Random(seed)
    first = random_result(rng)
    messages, references, previous = lookup(first), [reference(first)], None
    for step in range(8):
        rounds = random_rounds(rng, references, step)
        reply = (
            joined(agent.stream(messages, *rounds))[0]
            if rng.random() < 0.5
            else agent.chat(messages, *rounds)
        )
        for prompt in agent.prompts:
            assert extends(prompt, previous or prompt)
            previous = prompt
        assert len(agent.prompts) == len(rounds)
        assert not re.search("agentmem_recall|mem://", json.dumps(reply))
        messages.append(
            {name: value for name, value in reply.items() if name != "reasoning" or rng.random() < 0.5}
        )
        for made in reply.get("tool_calls", ()):
            text = rng.choice([random_result(rng), "ok"])
            messages.append(result(text, made["id"]))
            references += [reference(text)] * (text != "ok")
        if "tool_calls" not in reply:
            messages.append(user(f"Where is the {rng.choice(WORDS)} of ORD-10{rng.randrange(80):02}?"))


@pytest.mark.parametrize("seed", range(40))
def test_a_streamed_reply_equals_the_unstreamed_one_however_it_is_split(agent, seed):
    rng = random.Random(seed)
    text = random_result(rng)
    rounds = random_rounds(rng, [reference(text)], 0)
    whole = agent.complete(lookup(text), *rounds)
    prompts = [each["messages"] for each in agent.prompts]
    agent.engine.split_text, agent.engine.split_bytes = splitter(rng), splitter(rng)
    chunks = agent.stream(lookup(text), *rounds, stream_options={"include_usage": True})
    assert joined(chunks) == (whole["choices"][0]["message"], [whole["choices"][0]["finish_reason"]])
    assert chunks[-1]["usage"] == whole["usage"]
    assert [each["messages"] for each in agent.prompts] == prompts
