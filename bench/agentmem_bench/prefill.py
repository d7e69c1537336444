"""What a real vLLM prefills with the gateway and without, by its own counts."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from agentmem_bench.datasets import locomo
from agentmem_bench.report import change, print_table
from agentmem_bench.stack import Stack
from agentmem_kv.http_client import Client


def run(data: Path, upstream: str, profile: str) -> None:
    with closing(Client(upstream)) as engine, Stack(upstream, profile=profile) as stack:
        options = {"model": engine.call("/v1/models")["data"][0]["id"], "max_tokens": 8, "temperature": 0}
        totals = [0, 0]

        def rows() -> Iterator[list[object]]:
            for number, (first, second, *_) in enumerate(locomo.conversations(data), 1):
                request = first.request() | options
                direct = engine.call("/tokenize", request)["count"]
                reply = stack.client.call("/v1/chat/completions", request)
                sent = reply["usage"]["prompt_tokens"]
                request["messages"] += [
                    reply["choices"][0]["message"],
                    {"role": "user", "content": second.question},
                ]
                cached = stack.client.call("/v1/chat/completions", request)["usage"]["prompt_tokens_details"][
                    "cached_tokens"
                ]
                totals[0] += direct
                totals[1] += sent
                yield [number, direct, sent, change(direct, sent), cached, max(0, sent - cached)]
            yield ["All", *totals, change(*totals), None, None]

        print_table(
            ["Conversation", "Direct", "Gateway", "Change", "Cached on the next turn", "Not covered"], rows()
        )
