"""Drawing a folder of results. Each figure has a panel for each workload and model that it applies to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from agentmem_bench.suite import results, summary
from agentmem_kv.text import JsonObject

FORMATS = ("svg", "pdf", "png")
_COLUMNS = 3
_PHASES = ("construction", "retrieval", "generation")


@dataclass(frozen=True)
class _Cell:
    row: JsonObject
    runs: list[JsonObject]
    # An arm has the same one in every figure.
    colour: str

    @property
    def arm(self) -> str:
        return str(self.row["arm"])

    def error(self, name: str) -> list[float]:
        return [
            max(0.0, self.row[name] - self.row[f"{name}.low"]),
            max(0.0, self.row[f"{name}.high"] - self.row[name]),
        ]


def _plain_log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _quality(axes: Axes, cells: list[_Cell]) -> None:
    for each in cells:
        tokens, error = each.row["prompt_tokens"] / each.row["requests"], np.array([each.error("quality")]).T
        axes.errorbar(
            tokens,
            each.row["quality"],
            error,
            fmt="o",
            capsize=3,
            color=each.colour,
            label=each.arm,
            clip_on=False,
        )
    axes.set(xlabel="Prompt tokens a request, all rounds", ylabel="Quality, with its 95% interval")
    axes.set(xlim=(0, 1.15 * axes.get_xlim()[1]), ylim=(0, None))


def _prefill(axes: Axes, cells: list[_Cell]) -> None:
    arms, computed = [each.arm for each in cells], [each.row["uncached_prefill_tokens"] for each in cells]
    axes.barh(arms, computed, color="#33475b", label="computed")
    axes.barh(
        arms,
        [each.row["prefix_hit_tokens"] for each in cells],
        left=computed,
        color="#c4d0dc",
        label="cached",
    )
    axes.set(xlabel="Prompt tokens")
    axes.locator_params(axis="x", nbins=5)
    axes.invert_yaxis()


def _kv(axes: Axes, cells: list[_Cell]) -> None:
    for each in cells:
        seconds, tokens = zip((0, 0), *each.runs[0]["kv"]["active_tokens_by_second"], strict=True)
        axes.step(seconds, tokens, where="pre", color=each.colour, label=each.arm)
    axes.set(xlabel="Seconds into the first repeat", ylabel="Active KV, tokens", ylim=(0, None))


def _latency(axes: Axes, cells: list[_Cell]) -> None:
    for each in cells:
        times = sorted(
            one["latency_ms"] for run in each.runs for one in run["requests"] if one["status"] == 200
        )
        shares = 1 - np.arange(len(times)) / len(times)
        axes.step(np.array(times) / 1000, shares, where="pre", marker=".", color=each.colour, label=each.arm)
    axes.set(xlabel="Latency, seconds", ylabel="Share of requests this slow", xscale="log", yscale="log")
    _plain_log_ticks(axes.xaxis)
    _plain_log_ticks(axes.yaxis)


def _phases(axes: Axes, cells: list[_Cell]) -> None:
    for at, (phase, colour) in enumerate(zip(_PHASES, ("#e0a458", "#5b9279", "#33475b"), strict=True)):
        seconds = [each.row.get(f"{phase}.cpu_s", np.nan) for each in cells]
        axes.barh(np.arange(len(cells)) + (at - 1) * 0.27, seconds, 0.27, color=colour, label=phase)
    axes.set_yticks(range(len(cells)), [each.arm for each in cells])
    axes.set(xlabel="CPU seconds", xscale="log")
    _plain_log_ticks(axes.xaxis)
    axes.invert_yaxis()


def _bfcl(axes: Axes, cells: list[_Cell]) -> None:
    categories, width = cells[0].runs[0]["settings"]["workload"]["categories"], 0.8 / len(cells)
    for at, each in enumerate(cells):
        names = [f"quality.{category}" for category in categories]
        places, errors = (
            np.arange(len(names)) + (at + 0.5) * width - 0.4,
            np.array([*map(each.error, names)]).T,
        )
        axes.barh(
            places, [each.row[name] for name in names], width, xerr=errors, color=each.colour, label=each.arm
        )
    axes.set_yticks(range(len(categories)), [each.removeprefix("multi_turn_") for each in categories])
    axes.set(xlabel="Accuracy, with its 95% interval", xlim=(0, 1))
    axes.invert_yaxis()


# How each is drawn, and which cells it takes.
_FIGURES: dict[str, tuple[Callable[[Axes, list[_Cell]], None], Callable[[_Cell], bool]]] = {
    "quality": (_quality, lambda cell: {"quality", "prompt_tokens"} <= cell.row.keys()),
    "prefill": (_prefill, lambda cell: "uncached_prefill_tokens" in cell.row),
    "kv": (_kv, lambda cell: "peak_active_tokens" in cell.row),
    "latency": (_latency, lambda cell: {"latency_ms.p50", "prompt_tokens"} <= cell.row.keys()),
    "phases": (_phases, lambda cell: bool(cell.row.get("generation.cpu_s"))),
    "bfcl": (_bfcl, lambda cell: cell.runs[0]["settings"]["workload"]["kind"] == "bfcl"),
}


def draw(folder: Path, out: Path) -> Iterator[Path]:
    runs = results.read_runs(folder).values()
    arms = sorted({each["arm"] for each in runs})
    cells = [
        _Cell(row, repeats, f"C{arms.index(row['arm'])}")
        for row, repeats in zip(summary.summarize(runs), summary.cells(runs).values(), strict=True)
    ]
    out.mkdir(parents=True, exist_ok=True)
    for name, (plot, applies) in _FIGURES.items():
        grouped = groupby(filter(applies, cells), lambda each: f"{each.row['workload']}, {each.row['model']}")
        if not (panels := {title: list(group) for title, group in grouped}):
            continue
        rows = -(-len(panels) // _COLUMNS)
        columns, legend = -(-len(panels) // rows), dict[str, Artist]()
        figure = Figure(figsize=(4.4 * columns, 3.3 * rows + 0.4), layout="constrained")
        for at, (title, group) in enumerate(panels.items(), 1):
            plot(axes := figure.add_subplot(rows, columns, at), group)
            axes.set_title(title, fontsize="medium")
            axes.spines[["top", "right"]].set_visible(False)
            legend |= {label: mark for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=3 * columns, frameon=False)
        for path in (out / f"{name}.{each}" for each in FORMATS):
            figure.savefig(path, dpi=100)
            yield path
