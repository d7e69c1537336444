"""How often the prompt holds the evidence for its question, and at what size."""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentmem_bench import baselines
from agentmem_bench.arms import GatewayArm, Outcome, Outcomes, Sets, mean_score, mean_tokens, run_direct
from agentmem_bench.datasets import locomo, longmemeval, other_words, outputs
from agentmem_bench.datasets.case import Case
from agentmem_bench.report import print_table, progress
from agentmem_cli.replaying.prompts import Meter
from agentmem_kv.errors import AgentMemError
from agentmem_kv.settings import MULTILINGUAL_MODEL, NO_MODEL

_LOADERS: dict[str, Callable[[Path], list[Case]]] = {
    "locomo": locomo.load,
    "outputs": outputs.load,
    "longmemeval": longmemeval.load,
    "other-words": lambda _data: other_words.load("en"),
    "other-words-de": lambda _data: other_words.load("de"),
    "other-words-zh": lambda _data: other_words.load("zh"),
}
_GATEWAY_ARMS = {
    "fast": GatewayArm({"profile": "fast"}),
    "thorough": GatewayArm({"profile": "thorough"}, "warm"),
    "auto-cold": GatewayArm({"profile": "auto"}, "cold"),
    "multilingual": GatewayArm(
        {"profile": "auto", "embedding_model": MULTILINGUAL_MODEL, "rerank_model": NO_MODEL}, "cold"
    ),
    "auto-warm": GatewayArm({"profile": "auto"}, "warm"),
    "dense-only": GatewayArm({"profile": "thorough", "rerank_model": NO_MODEL}),
    "rerank-only": GatewayArm({"profile": "thorough", "embedding_model": NO_MODEL}),
    "rrf": GatewayArm({"profile": "thorough", "fusion": "rrf"}),
}
ARMS = ("full", "truncated", "recipe", *_GATEWAY_ARMS)
_TRUNCATED_TOKENS = 1300
_CURVE_PROMPT_TOKENS = (400, 700, 1000, 1400, 2000, 2800)
# The rest of the prompt: the recall tool, the other tool, the system prompt and the question.
_AROUND_TOKENS = 270
_CURVE_QUESTIONS = 200


@dataclass(frozen=True)
class Plan:
    data: Path
    tokenizer: str
    sets: Sequence[str]
    arms: Sequence[str]
    # Takes every so many of LoCoMo's questions, which far outnumber the other sets'.
    every: int
    plot: Path | None
    data_dir: Path | None
    question_last: bool
    view_tokens: int | None


def run(plan: Plan) -> None:
    for given, known in ((plan.sets, _LOADERS), (plan.arms, ARMS)):
        if unknown := set(given) - set(known):
            raise AgentMemError(f"There is no {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}")
    meter = Meter(plan.tokenizer)
    sets = {
        name: [
            replace(each, question_last=plan.question_last)
            for each in _LOADERS[name](plan.data)[:: plan.every if name == "locomo" else 1]
        ]
        for name in plan.sets or _LOADERS
    }
    with tempfile.TemporaryDirectory(prefix="agentmem-bench-") as folder:
        data_dir = plan.data_dir or Path(folder)
        header = [
            "Arm",
            "Set",
            "Questions",
            "Evidence shown",
            "Tuned on",
            "Not tuned on",
            "Mean prompt",
            "Median time",
            "95th percentile",
        ]
        print_table(header, _rows(plan, sets, meter, data_dir))
        if plan.plot:
            _plot(
                plan.plot,
                _curves(
                    sets,
                    meter,
                    data_dir,
                    [arm for arm in ("truncated", "fast", "auto-warm") if arm in (plan.arms or ARMS)],
                ),
            )


def _rows(plan: Plan, sets: Sets, meter: Meter, data_dir: Path) -> Iterator[list[object]]:
    arms = [arm for arm in ARMS if arm in (plan.arms or ARMS)]
    if "auto-warm" in arms and "thorough" not in arms:
        progress("Embedding every result")
        _GATEWAY_ARMS["dense-only"].run(
            {name: list({each.result: each for each in cases}.values()) for name, cases in sets.items()},
            meter,
            data_dir,
        )
    for arm in arms:
        for name, outcomes in _run_arm(arm, sets, meter, data_dir, plan.view_tokens).items():
            halves = [
                mean_score([each for each in outcomes if each.case.tuned_on == half])
                for half in (True, False)
            ]
            yield [
                arm,
                name,
                len(outcomes),
                mean_score(outcomes),
                *halves,
                mean_tokens(outcomes),
                *_times(arm, outcomes),
            ]


def _times(arm: str, outcomes: list[Outcome]) -> list[str | None]:
    """Times are for results that the arm had met before. If there are none, they are for first sight."""
    times = [each.time_ms for each in outcomes if each.repeat] or [each.time_ms for each in outcomes]
    if arm in ("full", "truncated") or len(times) < 2:
        return [None, None]
    return [f"{each:,.0f} ms" for each in (statistics.median(times), statistics.quantiles(times, n=20)[-1])]


def _run_arm(arm: str, sets: Sets, meter: Meter, data_dir: Path, view_tokens: int | None = None) -> Outcomes:
    if arm == "full":
        return run_direct(sets, meter, lambda case: case.result)
    if arm == "truncated":
        tokens = view_tokens + 200 if view_tokens else _TRUNCATED_TOKENS
        return run_direct(sets, meter, lambda case: baselines.truncated(case.result, meter, tokens))
    if arm == "recipe":
        recipe = baselines.Recipe(meter)
        return run_direct(sets, meter, lambda case: recipe.excerpt(case.result, case.question))
    chosen = _GATEWAY_ARMS[arm]
    if view_tokens:
        chosen = replace(chosen, settings=chosen.settings | {"view_budget": view_tokens})
    return chosen.run(sets, meter, data_dir)


def _curves(
    sets: Sets, meter: Meter, data_dir: Path, arms: list[str]
) -> dict[str, dict[str, list[tuple[int, float]]]]:
    sets = {name: cases[:: -(-len(cases) // _CURVE_QUESTIONS)] for name, cases in sets.items()}
    curves: dict[str, dict[str, list[tuple[int, float]]]] = {name: {arm: [] for arm in arms} for name in sets}
    for arm in arms:
        for tokens in _CURVE_PROMPT_TOKENS:
            for name, outcomes in _run_arm(
                arm, sets, meter, data_dir, max(150, tokens - _AROUND_TOKENS)
            ).items():
                curves[name][arm].append(point := (mean_tokens(outcomes), mean_score(outcomes) or 0.0))
                progress(f"{name}, {arm}: {point[1]:.3f} at {point[0]} tokens")
    return curves


def _plot(path: Path, curves: dict[str, dict[str, list[tuple[int, float]]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 * len(curves), 3.4), layout="constrained")
    for axes, (name, arms) in zip(
        figure.subplots(1, len(curves), sharey=True, squeeze=False)[0], curves.items(), strict=True
    ):
        for arm, points in arms.items():
            axes.plot(*zip(*points, strict=True), marker="o", markersize=4, label=arm)
        axes.set(title=name, xlabel="Mean prompt, tokens", xlim=(300, 2900), ylim=(0, 1))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Evidence shown")
    figure.axes[0].legend()
    figure.savefig(path, dpi=100)
