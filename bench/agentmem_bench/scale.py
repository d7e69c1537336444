"""How the time to build a view, and the retriever's memory, grow with the size of a result."""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count

from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.made_requests import tool_request

_MB = 1_000_000
_REPEATS = 3
_SYLLABLES = "ba ko ri mu sen tal vor ip du ne sha gri lo am ter fy".split()


def _word(rng: random.Random) -> str:
    return "".join(rng.choices(_SYLLABLES, k=rng.choice([1, 2, 2, 3, 4])))


def _sentence(rng: random.Random) -> str:
    return " ".join(_word(rng) for _ in range(rng.randint(6, 18))).capitalize() + "."


def _record(rng: random.Random, number: int) -> dict[str, object]:
    owner = {"id": f"{rng.getrandbits(64):016x}", "name": _word(rng), "tags": [_word(rng) for _ in range(3)]}
    prices = [
        {"sku": f"{_word(rng)}-{rng.randrange(999)}", "price": rng.randrange(10**5) / 100} for _ in range(3)
    ]
    return {
        "id": number,
        "title": _sentence(rng),
        "owner": owner,
        "lines": prices,
        "open": rng.random() < 0.5,
    }


def _stamp(number: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1_700_000_000 + 37 * number))


# For each format: what comes first, what makes the next piece, what joins pieces, what comes last.
_FORMATS: dict[str, tuple[str, Callable[[random.Random, int], str], str, str]] = {
    "JSON": ('{"items":[', lambda rng, n: json.dumps(_record(rng, n)), ",", "]}"),
    "JSON Lines": ("", lambda rng, n: json.dumps(_record(rng, n)), "\n", ""),
    "CSV": (
        "time,name,count,price\n",
        lambda rng, n: f"{_stamp(n)},{_word(rng)},{n},{rng.random():.4f}",
        "\n",
        "",
    ),
    "XML": (
        "<all>",
        lambda rng, n: f'<row id="{n}"><name>{_word(rng)}</name><text>{_sentence(rng)}</text></row>',
        "\n",
        "</all>",
    ),
    "YAML": (
        "items:\n",
        lambda rng, n: f"- name: {_word(rng)}\n  id: {n}\n  spec:\n    text: {_sentence(rng)}",
        "\n",
        "",
    ),
    "HTML": (
        "<html><body>",
        lambda rng, n: f'<h2>{_word(rng)}</h2><p>{_sentence(rng)} <a href="/{n}">{_word(rng)}</a></p>',
        "\n",
        "",
    ),
    "Log": (
        "",
        lambda rng, n: f"{_stamp(n)} INFO request={rng.getrandbits(48):012x} {_sentence(rng)}",
        "\n",
        "",
    ),
    "Code": (
        "",
        lambda rng, n: f"def {_word(rng)}_{n}(x):\n    y = {_word(rng)}(x, {n})\n    return y\n",
        "\n",
        "",
    ),
    "Dialogue": ("", lambda rng, n: f"{('Ada', 'Bo')[n % 2]}: {_sentence(rng)} {_sentence(rng)}", "\n", ""),
    "Prose": ("", lambda rng, n: " ".join(_sentence(rng) for _ in range(6)), "\n\n", ""),
}


def made(name: str, size: int, seed: int) -> str:
    first, piece, joint, last = _FORMATS[name]
    rng, pieces, chars = random.Random(seed), [], 0
    for number in count():
        pieces.append(piece(rng, number))
        if (chars := chars + len(pieces[-1]) + len(joint)) >= size:
            break
    return first + joint.join(pieces) + last


def run(tokenizer: str, profile: str) -> None:
    with ScriptedEngine() as engine, Stack(engine.url, tokenizer=tokenizer, profile=profile) as stack:
        stack.wait_for_models()

        def first_sight_s(name: str, size: int, seed: int) -> float:
            request = json.dumps(
                tool_request("Which one is about korisen tal?", "read", {}, made(name, size, seed))
            ).encode()
            started = time.perf_counter()
            stack.client.call("/v1/assemble", request)
            return time.perf_counter() - started

        def rows() -> Iterator[list[object]]:
            for name in _FORMATS:
                # In turns, so that a slow spell of the machine falls on both sizes.
                pairs = [
                    [first_sight_s(name, size, seed) for size in (_MB, 10 * _MB)] for seed in range(_REPEATS)
                ]
                small, large = map(statistics.median, zip(*pairs, strict=True))
                yield [name, f"{small:.2f} s", f"{large:.1f} s", f"{large / small:.1f}"]

        print_table(["Format", "1 MB", "10 MB", "Ratio"], rows())
        if sys.platform == "linux":
            peak_mb = stack.memory_mb("retriever", peak=True)
            print(f"The retriever's peak resident memory: {peak_mb:,.0f} MB")
