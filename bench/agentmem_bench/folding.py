"""Folding on recorded runs, beside no gateway and beside masking all but the latest results."""

from itertools import pairwise
from pathlib import Path

from agentmem_bench.datasets import traces
from agentmem_bench.datasets.case import find
from agentmem_bench.prompts import Meter, PrefixCache
from agentmem_bench.replay import replay
from agentmem_bench.report import change, print_table
from agentmem_kv.text import JsonObject

_UNMASKED_RESULTS = 10
_MASK = "[Old output omitted.]"


def run(data: Path, budget: int, tokenizer: str) -> bool:
    """Whether the gateway kept to the budget, prefilled no more, and broke prefixes only by folding."""
    meter = Meter(tokenizer)
    records = list(traces.read(data if data.is_file() else find(data / "traces", "swe_mini.jsonl.gz")[0]))
    tally = replay(records, meter, tokenizer=tokenizer, profile="fast", context_budget=budget)
    masked, masked_breaks = PrefixCache(meter), 0
    for record in records:
        prompts = [_masked(record.messages[:step]) for step in record.steps]
        masked_breaks += sum(later[: len(earlier)] != earlier for earlier, later in pairwise(prompts))
        for each in prompts:
            masked.admit({"tools": record.tools, "messages": each})
    arms = {
        "No gateway": (tally.direct, 0, None),
        f"Masking all but the last {_UNMASKED_RESULTS} results": (masked, masked_breaks, None),
        "Gateway": (tally.gateway, tally.breaks, tally.folds),
    }
    print_table(
        [
            "Arm",
            "Uncached prefill",
            "Largest prompt",
            f"Prompts over {budget:,}",
            "Prefix breaks",
            "At folds",
        ],
        (
            [
                name,
                f"{cache.uncached_tokens:,} ({change(tally.direct.uncached_tokens, cache.uncached_tokens)})",
                cache.largest_prompt_tokens,
                sum(size > budget for size in cache.sizes),
                *breaks,
            ]
            for name, (cache, *breaks) in arms.items()
        ),
    )
    print(f"{len(records)} runs, {tally.requests:,} requests.")
    print(f"{tally.unreadable} of {tally.references:,} references are unreadable.")
    return (
        tally.gateway.largest_prompt_tokens <= budget
        and tally.gateway.uncached_tokens <= tally.direct.uncached_tokens
        and (tally.breaks, tally.unreadable) == (tally.folds, 0)
    )


def _masked(messages: list[JsonObject]) -> list[JsonObject]:
    old = set([at for at, each in enumerate(messages) if each["role"] == "tool"][:-_UNMASKED_RESULTS])
    return [each | {"content": _MASK} if at in old else each for at, each in enumerate(messages)]
