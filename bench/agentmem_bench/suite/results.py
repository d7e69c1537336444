"""A folder of results: a file for each run, the summary, the manifest, and their checksums."""

import csv
import hashlib
import io
import json
import re
from pathlib import Path

from agentmem_bench.report import print_table
from agentmem_bench.suite.summary import summarize
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

_SUMS = "SHA256SUMS"
_PROVENANCE = ("finished", "commit", "versions", "engine_version", "hardware", "settings", "data")


def has_run(out: Path, run_id: str, inputs: JsonObject) -> bool:
    if not (path := _run_file(out, run_id)).exists():
        return False
    stored = _read(path)
    if changed := [name for name, value in inputs.items() if stored.get(name) != value]:
        raise AgentMemError(f"{path} was made with other {changed[0]}. Delete it, or choose another --out")
    return True


def private_folder(out: Path, run_id: str) -> Path:
    """For logs and replies, which may quote the data. It is outside the checksums, and git ignores it."""
    try:
        (folder := out / "private" / run_id).mkdir(parents=True, exist_ok=True)
        (folder.parent / ".gitignore").write_text("*\n")
    except OSError as error:
        raise AgentMemError(f"Cannot write to {out}: {error.strerror}") from error
    return folder


def save_run(out: Path, run_id: str, run: JsonObject) -> None:
    members = (
        f" {json.dumps(name)}: {json.dumps(value, separators=(',', ':'))}" for name, value in run.items()
    )
    _write(_run_file(out, run_id), "{\n" + ",\n".join(members) + "\n}\n")


def read_runs(out: Path) -> dict[str, JsonObject]:
    if not (paths := sorted(out.glob("runs/*.json"))):
        raise AgentMemError(f"{out} holds no runs")
    return {each.stem: _read(each) for each in paths}


def publish(out: Path) -> list[JsonObject]:
    """Writes all that derives from the runs, and returns the summary."""
    runs = read_runs(out)
    for name, text in _derived(runs).items():
        _write(out / name, text)
    _write(out / _SUMS, "".join(f"{_sha256(out / name)}  {name}\n" for name in _covered(out)))
    return summarize(runs.values())


def verify(out: Path) -> list[str]:
    """What is wrong with the folder: a changed, missing or added file, or a summary that is not its runs'."""
    try:
        lines = (out / _SUMS).read_text(errors="replace").splitlines()
    except OSError as error:
        raise AgentMemError(f"Cannot read {out / _SUMS}: {error.strerror}") from error
    entries = [re.fullmatch(r"([0-9a-f]{64}) [ *](.+)", each) for each in lines]
    listed, present = {each[2]: each[1] for each in entries if each}, _covered(out)
    problems = [f"{_SUMS}, line {at} is not a checksum" for at, each in enumerate(entries, 1) if not each]
    problems += [f"{name} is missing" for name in listed if name not in present]
    for name in present:
        if listed.get(name) != _sha256(out / name):
            problems.append(f"{name} {'has changed' if name in listed else 'is not listed'}")
    return problems or [
        f"{name} does not follow from the runs"
        for name, text in _derived(read_runs(out)).items()
        if name not in present or (out / name).read_text() != text
    ]


def show(rows: list[JsonObject]) -> None:
    def line(row: JsonObject) -> list[object]:
        quality = "quality" in row and "{:.3f} ({:.3f} to {:.3f})".format(
            *(row[f"quality{part}"] for part in ("", ".low", ".high"))
        )
        counts = ("requests", "failed", "uncached_prefill_tokens", "peak_active_tokens")
        figures = [row.get(name) for name in (*counts, "latency_ms.p50", "latency_ms.p95")]
        rounded = [None if each is None else round(each) for each in figures]
        return [row["workload"], row["model"], row["arm"], quality or None, *rounded]

    header = "Workload,Model,Arm,Quality,Requests,Failed,Uncached prefill,Peak active KV,P50 ms,P95 ms"
    print_table(header.split(","), map(line, rows))


def _derived(runs: dict[str, JsonObject]) -> dict[str, str]:
    rows, table = summarize(runs.values()), io.StringIO()
    writer = csv.DictWriter(
        table, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
    manifest = {
        run_id: {name: run[name] for name in (*_PROVENANCE, "model_revision") if name in run}
        for run_id, run in runs.items()
    }
    return {
        "summary.json": json.dumps(rows, indent=1) + "\n",
        "summary.csv": table.getvalue(),
        "manifest.json": json.dumps(manifest, indent=1) + "\n",
    }


def _covered(out: Path) -> list[str]:
    paths = [out / name for name in ("manifest.json", "summary.csv", "summary.json")]
    return [
        each.relative_to(out).as_posix()
        for each in (*paths, *sorted(out.glob("runs/*.json")))
        if each.is_file()
    ]


def _run_file(out: Path, run_id: str) -> Path:
    return out / "runs" / f"{run_id}.json"


def _read(path: Path) -> JsonObject:
    try:
        run = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise AgentMemError(f"Cannot read {path}: {error}") from error
    if not isinstance(run, dict) or not {*_PROVENANCE, "scores", "requests"} <= run.keys():
        raise AgentMemError(f"{path} is not a run's file")
    return run


def _write(path: Path, text: str) -> None:
    """Whole or not at all, so that an interrupted matrix can be resumed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (partial := path.with_name(f".{path.name}.partial")).write_text(text)
    partial.replace(path)


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
