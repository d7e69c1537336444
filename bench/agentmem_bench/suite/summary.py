"""One row of figures for each workload, model and arm. What was not measured is left out."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from agentmem_kv.text import JsonObject

_RESAMPLES = 4000
_Z = 1.96
_KV_SUMS = ("prompt_tokens", "uncached_prefill_tokens", "prefix_hit_tokens", "preemptions")


def cells(runs: Iterable[JsonObject]) -> dict[tuple[str, str, str], list[JsonObject]]:
    """The repeats of each workload, model and arm. The baseline comes first."""
    found = defaultdict(list)
    for each in sorted(runs, key=lambda run: (run["workload"], run["model"], run["arm"] != run["baseline"])):
        found[each["workload"], each["model"], each["arm"]].append(each)
    return dict(found)


def summarize(runs: Iterable[JsonObject]) -> list[JsonObject]:
    grouped, rows = cells(runs), []
    for (workload, model, arm), repeats in grouped.items():
        baseline = repeats[0]["baseline"]
        others = grouped.get((workload, model, baseline), []) if arm != baseline else []
        row: JsonObject = {"workload": workload, "model": model, "arm": arm, "baseline": baseline}
        row |= {"repeats": len(repeats)} | _quality(repeats, others) | _requests(repeats) | _costs(repeats)
        if row.get("quality") and "gpu_energy_j" in row:
            # The questions that need a judge took their share of it too.
            asked = row["scored"] + row["need_a_judge"]
            row["gpu_energy_j_per_correct"] = row["gpu_energy_j"] / (row["quality"] * asked)
        rows.append(
            {name: round(value, 4) if isinstance(value, float) else value for name, value in row.items()}
        )
    return rows


def interval(values: list[float]) -> tuple[float, float]:
    """95%, for the mean: Wilson's where all values are 0 or 1, and otherwise by a seeded bootstrap."""
    if not set(values) <= {0.0, 1.0}:
        return _bootstrap(values)
    share, count = fmean(values), len(values)
    middle, scale = share + _Z**2 / (2 * count), 1 + _Z**2 / count
    spread = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    return max(0.0, (middle - spread) / scale), min(1.0, (middle + spread) / scale)


def _bootstrap(values: list[float]) -> tuple[float, float]:
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    return float(np.percentile(means, 2.5)), float(np.percentile(means, 97.5))


def _by_question(repeats: list[JsonObject]) -> dict[tuple[str, str], float]:
    """Repeats of a question are not independent, so they are averaged first."""
    values = defaultdict(list)
    for score in (each for run in repeats for each in run["scores"] if each["value"] is not None):
        values[score["group"], score["id"]].append(score["value"])
    return {key: fmean(each) for key, each in values.items()}


def _quality(repeats: list[JsonObject], baseline: list[JsonObject]) -> JsonObject:
    scores, others = _by_question(repeats), _by_question(baseline)
    row: JsonObject = {"scored": len(scores), "need_a_judge": len(repeats[0]["scores"]) - len(scores)}
    parts = {"quality": list(scores.values())} if scores else {}
    for (group, _), value in sorted(scores.items()):
        parts.setdefault(f"quality.{group}", []).append(value)
    for name, values in parts.items():
        low, high = interval(values)
        row |= {name: fmean(values), f"{name}.low": low, f"{name}.high": high, f"{name}.count": len(values)}
    if paired := [value - others[key] for key, value in scores.items() if key in others]:
        low, high = _bootstrap(paired)
        row |= {"quality_gain": fmean(paired), "quality_gain.low": low, "quality_gain.high": high}
    return row


def _requests(repeats: list[JsonObject]) -> JsonObject:
    """Counts are for one run. Percentiles are over the answered requests of all repeats."""
    sent = [each for run in repeats for each in run["requests"]]
    answered = [each for each in sent if each["status"] == 200]

    def total(name: str) -> float:
        return float(sum(each[name] or 0 for each in answered)) / len(repeats)

    row: JsonObject = {
        "requests": len(sent) / len(repeats),
        "failed": (len(sent) - len(answered)) / len(repeats),
        "degraded": total("degraded"),
        "hidden_rounds": total("hidden_rounds"),
    }
    # A reply that is a call, or is cut short, scores little and yet has not failed.
    for reason, count in Counter(each.get("finish_reason") for each in answered).items():
        if reason:
            row[f"finished.{reason}"] = count / len(repeats)
    for name in ("latency_ms", "ttft_ms"):
        if times := [each[name] for each in answered if each[name] is not None]:
            row |= {f"{name}.p{rank}": float(np.percentile(times, rank)) for rank in (50, 95, 99)}
    if not repeats[0]["kv"]:  # A scripted engine's usage is not in tokens.
        return row
    kv = [run["kv"] for run in repeats]
    row |= {name: fmean(each[name] for each in kv) for name in _KV_SUMS if all(name in each for each in kv)}
    row["peak_active_tokens"] = max(each["peak_active_blocks"] * each["block_size_tokens"] for each in kv)
    row["peak_source"] = "exact" if all(each["peak_source"] == "exact" for each in kv) else "sampled"
    if answered and row.get("prompt_tokens"):
        row["mean_prompt_tokens"] = total("prompt_tokens") * len(repeats) / len(answered)
        row["engine_ttft_ms.mean"] = fmean(each["ttft_mean_ms"] for each in kv if "ttft_mean_ms" in each)
        row["cache_hit_rate"] = row["prefix_hit_tokens"] / row["prompt_tokens"]
        # What the engine saw, and no request accounts for.
        row["construction.tokens"] = (
            row["prompt_tokens"] - total("prompt_tokens") - total("hidden_prompt_tokens")
        )
        row["retrieval.tokens"] = total("hidden_prompt_tokens")
        row["generation.tokens"] = total("prompt_tokens") + total("completion_tokens")
    return row


def _costs(repeats: list[JsonObject]) -> JsonObject:
    costs = [{"duration_s": run["duration_s"]} | run["costs"] for run in repeats]
    return {
        name: fmean(each[name] for each in costs) for name in costs[0] if all(name in each for each in costs)
    }
