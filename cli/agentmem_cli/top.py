"""`agentmem-kv top`: the monitor's figures, in the terminal."""

import time
from collections.abc import Callable
from contextlib import suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from agentmem_cli.pressure import describe_pressure
from agentmem_cli.remote import Remote
from agentmem_kv.errors import Unavailable
from agentmem_kv.text import JsonObject, printable

_POINTS = 30
_BARS = "▁▂▃▄▅▆▇█"
_UNKNOWN = "unknown"


def run_top(remote: Remote, window_s: int, *, once: bool) -> None:
    def read() -> Group:
        report = remote.get(f"/v1/kv?window_s={window_s}&points={_POINTS}")
        return Group(table(report), _pressure_table(report))

    console = Console()
    shown: RenderableType = read()
    if once or not console.is_terminal:
        console.print(shown)
        return
    with suppress(KeyboardInterrupt), Live(shown, console=console, auto_refresh=False) as live:
        while True:
            time.sleep(1)
            try:
                shown = read()
            except Unavailable as error:
                shown = Text(error.message, "red")
            live.update(shown, refresh=True)


def table(report: JsonObject) -> Table:
    engines = [each.get("state", {}) | each.get("window", {}) | each for each in report["engines"]]
    covered_s = max((each.get("to_ms", 0) - each.get("from_ms", 0) for each in engines), default=0) / 1000
    result = Table("", box=None, pad_edge=False)
    for each in engines:
        result.add_column(Text(printable(each["name"])))
    for title, rows in (("Now", _NOW), (f"Last {covered_s:.0f} s", _WINDOW)):
        result.add_row(Text(title, "bold"))
        for label, describe in rows.items():
            result.add_row(f"  {label}", *(_cell(describe, each) for each in engines))
    return result


def _pressure_table(report: JsonObject) -> Table:
    result = Table(box=None, pad_edge=False, show_header=False)
    result.add_row(Text("Taking turns", "bold"))
    for label, text in describe_pressure(report).items():
        result.add_row(f"  {label}", Text(text) if text else Text(_UNKNOWN, "dim"))
    return result


def _groups(figures: JsonObject) -> str:
    def describe(group: JsonObject) -> str:
        kind = printable(group.get("kind", f"group {group['index']}")).replace("_", " ")
        return f"{kind}: {_counts(group, cached_blocks='cached', hit_blocks='hit')}"

    return "\n".join(map(describe, figures["groups"])) or _UNKNOWN


def _tiers(figures: JsonObject) -> str:
    words = {"cached_blocks": "blocks", "evicted_blocks": "evicted", "hit_tokens": "tokens hit"}
    return (
        "\n".join(f"{printable(tier['name'])}: {_counts(tier, **words)}" for tier in figures["tiers"])
        or _UNKNOWN
    )


def _counts(figures: JsonObject, **words: str) -> str:
    return ", ".join(f"{figures[name]:,} {word}" for name, word in words.items() if name in figures)


def _cell(describe: Callable[[JsonObject], str], figures: JsonObject) -> Text:
    try:
        return Text(describe(figures))
    except (KeyError, ZeroDivisionError):
        return Text(_UNKNOWN, "dim")


def _share(figures: JsonObject, name: str) -> str:
    total = figures.get("total_blocks")
    return f"{figures[name]:,}" + (f" ({figures[name] / total:.1%})" if total else "")


def _sparkline(figures: JsonObject) -> str:
    top = figures["peak_active_blocks"] or 1
    return "".join(
        _BARS[each["peak_active_blocks"] * (len(_BARS) - 1) // top] if "peak_active_blocks" in each else " "
        for each in figures["series"]
    )


_NOW: dict[str, Callable[[JsonObject], str]] = {
    "Sources": lambda each: ", ".join(each["sources"]) or "none answers",
    "Capacity": lambda each: f"{each['capacity_tokens']:,} tokens",
    "Blocks": lambda each: f"{each['total_blocks']:,} of {each['block_size_tokens']} tokens",
    "Active blocks": lambda each: _share(each, "active_blocks"),
    "Cached blocks": lambda each: "at least " * each["cached_is_lower_bound"] + _share(each, "cached_blocks"),
    "Requests": lambda each: f"{each['running_requests']} running, {each['waiting_requests']} waiting",
}
_WINDOW: dict[str, Callable[[JsonObject], str]] = {
    "Peak active blocks": lambda each: f"{_share(each, 'peak_active_blocks')}, {each['peak_source']}",
    "Over time": _sparkline,
    "Prompt tokens": lambda each: f"{each['prompt_tokens']:,}",
    "Uncached prefill": lambda each: f"{each['uncached_prefill_tokens']:,}",
    "Prefix hit rate": lambda each: f"{each['prefix_hit_tokens'] / each['prefix_queried_tokens']:.1%}",
    "Blocks by group": _groups,
    "By tier": _tiers,
    "Preemptions": lambda each: f"{each['preemptions']:,}",
    "Time to first token": lambda each: (
        f"mean {each['ttft_mean_ms']:,.0f} ms, p95 {each['ttft_p95_ms']:,.0f} ms"
    ),
}
