"""Folding on recorded runs, beside no gateway and beside masking all but the latest results."""

from itertools import pairwise
from pathlib import Path

from agentmem_bench.datasets import traces
from agentmem_bench.datasets.case import find
from agentmem_bench.replay import FIGURES, Arm, replay, without_gateway
from agentmem_bench.report import print_table
from agentmem_cli.replaying.prompts import Meter, PrefixCache
from agentmem_kv.text import JsonObject

_UNMASKED_RESULTS = 10
_MASK = "[Old output omitted.]"


def run(data: Path, budget: int, tokenizer: str) -> bool:
    """Whether the gateway kept to the budget, and broke prefixes only by folding."""
    meter = Meter(tokenizer)
    records = list(traces.read(data if data.is_file() else find(data / "traces", "swe_mini.jsonl.gz")[0]))
    tally = replay(records, meter, tokenizer=tokenizer, profile="fast", context_budget=budget)
    masked, masked_breaks = Arm(PrefixCache(meter)), 0
    for record in records:
        prompts = [_masked(record.messages[:step]) for step in record.steps]
        masked_breaks += sum(later[: len(earlier)] != earlier for earlier, later in pairwise(prompts))
        for step, messages in zip(record.steps, prompts, strict=True):
            masked.admit(record, step, {"tools": record.tools, "messages": messages})
    arms = {
        "No gateway": (direct := without_gateway(records, meter), 0, None),
        f"Masking all but the last {_UNMASKED_RESULTS} results": (masked, masked_breaks, None),
        "Gateway": (tally.gateway, tally.breaks, tally.folds),
    }
    print_table(
        ["Arm", *FIGURES, f"Prompts over {budget:,}", "Prefix breaks", "At folds"],
        (
            [name, *arm.figures(direct), sum(size > budget for size in arm.cache.sizes), *breaks]
            for name, (arm, *breaks) in arms.items()
        ),
    )
    print(f"{len(records)} runs, {tally.requests:,} requests.")
    print(f"{tally.unreadable} of {tally.references:,} references are unreadable.")
    within_budget = tally.gateway.cache.largest_prompt_tokens <= budget
    return within_budget and (tally.breaks, tally.unreadable) == (tally.folds, 0)


def _masked(messages: list[JsonObject]) -> list[JsonObject]:
    old = set([at for at, each in enumerate(messages) if each["role"] == "tool"][:-_UNMASKED_RESULTS])
    return [each | {"content": _MASK} if at in old else each for at, each in enumerate(messages)]
