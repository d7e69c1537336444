"""The gateway's figures on the shared cache, in words, for `top` and `doctor`."""

from agentmem_kv.text import JsonObject, printable


def describe_pressure(report: JsonObject) -> dict[str, str]:
    """By label. What is not known is empty."""
    figures = report["pressure"]
    use = f"{figures['held_tokens']:,} tokens for {figures['active_conversations']:,} active conversations"
    if room := figures.get("room_tokens"):
        use += f", {figures['held_tokens'] / room:.0%} of {room:,}"
    lost = ""
    if (evicted := figures.get("evicted_prefill_tokens")) is not None:
        prefill = sum(
            engine.get("window", {}).get("uncached_prefill_tokens", 0) for engine in report["engines"]
        )
        lost = f"{evicted:,} tokens" + (
            f", {min(evicted / prefill, 1):.0%} of all prefill" if prefill else ""
        )
    budget = f"{figures['budget_tokens']:,} tokens" if "budget_tokens" in figures else "none"
    holds = ""
    if (whole := figures.get("conversations_that_fit")) is not None:
        holds = f"{whole:,} such conversations, or {figures['conversations_that_fit_folded']:,} if folded"
    return {
        "Cache in use": use,
        "Lost to eviction": lost,
        "Context budget": f"{budget}: {printable(figures['reason'])}",
        "The cache holds": holds,
    }
