"""How conversations share the engines' cache, in words, for `top` and `doctor`."""

from collections import Counter

from agentmem_kv.text import JsonObject, printable

_NAMED_OWNERS = 8


def describe_pressure(report: JsonObject) -> dict[str, str]:
    """By label. What is not known is empty."""
    figures = report["pressure"]
    seated = [seat for seat in figures["seats"] if seat["state"] != "waiting"]
    waiting = [seat for seat in figures["seats"] if seat["state"] == "waiting"]
    room = f" of {figures['room_tokens']:,}" if "room_tokens" in figures else ""
    longest = f", for up to {max(seat['for_ms'] for seat in waiting) / 1000:,.0f} s" if waiting else ""
    holds = ""
    if (whole := figures.get("conversations_that_fit")) is not None:
        holds = f"{whole:,} such conversations"
    return {
        "Seats": f"{len(seated):,}, with {figures['held_tokens']:,}{room} tokens{_owners(seated)}",
        "Waiting": f"{figures['waiting_requests']:,}{longest}{_owners(waiting)}",
        "Held": _held(figures),
        "Lost to eviction": _lost(report),
        "The cache holds": holds,
        "Verdict": printable(figures["reason"]),
    }


def _owners(seats: list[JsonObject]) -> str:
    counts = Counter(seat["owner"] for seat in seats if seat["owner"]).most_common(_NAMED_OWNERS)
    return f" ({', '.join(f'{printable(owner)} {count}' for owner, count in counts)})" if counts else ""


def _held(figures: JsonObject) -> str:
    text = f"{(held := figures['held_requests']):,} of {figures['requests']:,} requests"
    if held:
        mean_s, longest_s = figures["held_ms"] / held / 1000, figures["longest_hold_ms"] / 1000
        text += f", for a mean of {mean_s:,.1f} s and at most {longest_s:,.1f} s"
    words = {"overdue_requests": "got no seat in time", "refused_requests": "refused"}
    return "; ".join([text, *(f"{figures[name]:,} {word}" for name, word in words.items() if figures[name])])


def _lost(report: JsonObject) -> str:
    if (evicted := report["pressure"].get("evicted_prefill_tokens")) is None:
        return ""
    prefill = sum(engine.get("window", {}).get("uncached_prefill_tokens", 0) for engine in report["engines"])
    return f"{evicted:,} tokens" + (f", {min(evicted / prefill, 1):.0%} of all prefill" if prefill else "")
