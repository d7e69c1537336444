"""The matrix runner from end to end: LongMemEval-V2's layout, on a cold vLLM for each arm."""

import json
import re

import pytest

from tests.bench import fixtures
from tests.real.engines import MODEL, SHALLOW
from tests.test_command import run

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]


def test_a_matrix_runs_resumes_and_verifies(tmp_path):
    data, out = fixtures.longmemeval_v2(tmp_path, trajectories=5, states=6), tmp_path / "out"
    workload = {"kind": "longmemeval_v2", "max_tokens": 2}
    models = {"small": {"name": MODEL, "flags": SHALLOW, "options": {"temperature": 0}}}
    matrix = fixtures.matrix_file(tmp_path, workload, models=models)
    command = ["bench", "run", matrix, "--data", data, "--out", out]
    first = run(*command, "--only", "+fast+", timeout=600)
    assert first.returncode == 0, first.stderr
    states = dict(re.findall(r"w\+small\+(\w+)\+1 \| 3 \| ([\w ]+) \|", run(*command, "--dry-run").stdout))
    assert states == {"fast": "done", "direct": "to do"}
    second = run(*command, timeout=600)
    assert (second.returncode, re.findall(r"\[\d/\d\] \S+", second.stderr)) == (0, ["[1/1] w+small+direct+1"])

    direct, fast = json.loads((out / "summary.json").read_text())
    for row in (direct, fast):
        assert (row["requests"], row["failed"], row["scored"], row["need_a_judge"]) == (3, 0, 2, 1)
        # The monitor's count of prompt tokens is that of the replies' usage.
        assert (row["peak_source"], row["construction.tokens"]) == ("exact", 0)
        assert row["generation.cpu_s"] > 0
    assert 0 < fast["uncached_prefill_tokens"] < 0.7 * direct["uncached_prefill_tokens"]
    assert 0 < fast["peak_active_tokens"] < 0.7 * direct["peak_active_tokens"]
    assert (
        min(fast[f"construction.{each}"] for each in ("wall_s", "cpu_s", "stored_bytes", "searchable_s")) > 0
    )
    assert "construction.wall_s" not in direct
    assert run("bench", "verify", out).returncode == 0

    fixtures.matrix_file(tmp_path, workload | {"max_tokens": 3}, models=models)
    assert "was made with other settings" in run(*command).stderr
