"""`agentmem-kv report`, in the terminal."""

from collections.abc import Callable

from rich.console import Console
from rich.table import Column, Table

from agentmem_kv.text import JsonObject, printable

Describe = Callable[[JsonObject], str]


def _time(ms: int) -> str:
    return f"{ms / 3_600_000:,.1f} h" if abs(ms) >= 3_600_000 else f"{ms / 1000:,.1f} s"


def _tokens_saved(row: JsonObject) -> str:
    saved = row["tokens_before"] - row["tokens_after"]
    return f"{saved:,} ({saved / row['tokens_before']:.0%})" if row["tokens_before"] else "0"


def _prefill(row: JsonObject) -> str:
    unknown = row["requests_without_cached_count"]
    return f"{row['prefill_tokens']:,}" + (f", and unknown for {unknown:,} requests" if unknown else "")


# Each has its label, and whether it is measured or estimated.
_TOTALS: dict[tuple[str, str], Describe] = {
    ("Requests", "measured"): lambda row: f"{row['requests']:,}",
    ("Prompt tokens saved", "measured"): _tokens_saved,
    ("Prefill done", "measured"): _prefill,
    ("Prefill saved by smaller prompts", "estimated"): lambda row: f"{row['saved_prefill_tokens']:,}",
    ("GPU time saved by smaller prompts", "estimated"): lambda row: _time(row["saved_gpu_ms"]),
    ("Prefill saved by taking turns", "estimated"): lambda row: f"up to {row['kept_prefill_tokens']:,}",
    ("GPU time saved by taking turns", "estimated"): lambda row: f"up to {_time(row['kept_gpu_ms'])}",
    ("Time held", "measured"): lambda row: _time(row["held_ms"]),
    ("Hidden rounds", "measured"): lambda row: (
        f"{row['hidden_rounds']:,}, for {row['hidden_prefill_tokens']:,} tokens of prefill and"
        f" {_time(row['hidden_ms'])}"
    ),
    ("Folds", "measured"): lambda row: f"{row['folds']:,}",
}
_COLUMNS: dict[str, Describe] = {
    "Requests": lambda row: f"{row['requests']:,}",
    "Tokens saved": _tokens_saved,
    "Prefill saved*": lambda row: f"{row['saved_prefill_tokens']:,}",
    "GPU time saved*": lambda row: _time(row["saved_gpu_ms"]),
    "Held": lambda row: _time(row["held_ms"]),
    "Hidden rounds": lambda row: f"{row['hidden_rounds']:,}",
    "Signs": lambda row: f"{sum(sign['count'] for sign in row['signs']):,}",
}


def show(found: JsonObject) -> None:
    console, total = Console(markup=False, highlight=False, emoji=False), found["total"]
    console.print(f"{found['since']} to {found['until']}, in UTC", style="bold")
    totals = Table(box=None, pad_edge=False, show_header=False)
    for (label, basis), describe in _TOTALS.items():
        totals.add_row(label, describe(total), basis)
    console.print(totals)
    for name, nobody in (("owner", "no owner"), ("client", "other")):
        columns = (Column(title, justify="right") for title in _COLUMNS)
        table = Table(Column(name.title(), overflow="fold"), *columns, box=None, pad_edge=False)
        for row in found[f"{name}s"]:
            table.add_row(printable(row[name] or nobody), *(describe(row) for describe in _COLUMNS.values()))
        console.print("", table)
    console.print("* estimated, for smaller prompts")
    console.print(f"\nSigns of harm{'' if total['signs'] else ': none'}", style="bold")
    for sign in total["signs"]:
        lines = [
            f"- {sign['tool']}: {sign['description']} ({sign['count']:,})",
            f"  Latest requests: {', '.join(sign['request_ids'])}",
            f"  Would help: {sign['advice']}",
        ]
        console.print("\n".join(map(printable, lines)), soft_wrap=True)
