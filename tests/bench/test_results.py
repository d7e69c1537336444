import hashlib
import json
import re
import shutil

import pytest

from agentmem_bench.suite import figures, matrix, results, runner
from agentmem_kv.errors import AgentMemError
from tests.bench import fixtures
from tests.real.engines import ROOT

COMMITTED = ROOT / "bench/results/cpu"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(COMMITTED, tmp_path / "results")


def test_the_committed_results_verify_and_are_the_cpu_matrix_s():
    assert results.verify(COMMITTED) == []
    planned = {each.id: each.settings() for each in matrix.load(ROOT / "bench/cpu.yaml").runs()}
    assert {name: each["settings"] for name, each in results.read_runs(COMMITTED).items()} == planned


def test_results_hold_no_prose():
    for run in results.read_runs(COMMITTED).values():
        assert " " not in json.dumps([run["scores"], run["requests"], run["kv"]], separators=",:")


def test_a_changed_a_missing_and_an_added_file_are_each_named(copy):
    first, second, *_ = sorted(copy.glob("runs/*"))
    first.write_text(first.read_text() + " ")
    second.rename(second.with_name("new.json"))
    assert sorted(results.verify(copy)) == sorted(
        [f"runs/{first.name} has changed", f"runs/{second.name} is missing", "runs/new.json is not listed"]
    )


def test_a_summary_that_was_edited_along_with_its_checksum_is_found(copy):
    old = (copy / "summary.csv").read_bytes()
    (copy / "summary.csv").write_bytes(new := old.replace(b"exact", b"great"))
    sums = (copy / "SHA256SUMS").read_text()
    (copy / "SHA256SUMS").write_text(sums.replace(*(hashlib.sha256(each).hexdigest() for each in (old, new))))
    assert results.verify(copy) == ["summary.csv does not follow from the runs"]


def test_every_figure_is_drawn_in_every_format(tmp_path):
    drawn = {each.name: each.read_bytes()[:5] for each in figures.draw(COMMITTED, tmp_path)}
    starts = {"svg": b"<?xml", "pdf": b"%PDF-", "png": b"\x89PNG\r"}
    names = ("quality", "prefill", "kv", "latency", "phases", "bfcl")
    assert drawn == {f"{name}.{kind}": start for name in names for kind, start in starts.items()}


def test_the_gpu_matrix_has_three_cold_starts_and_one_for_bfcl_in_random_order():
    runs = matrix.load(ROOT / "bench/gpu.yaml").runs()
    assert len({each.id for each in runs}) == 3 * 7 * (4 * 3 + 1)
    assert len({each.arm_name for each in runs[:30]}) == 7


@pytest.mark.parametrize(
    ("workload", "changes", "complaint"),
    [
        ({"arms": ["quick"]}, {}, "workloads.w.arms: there is no quick"),
        ({"repeats": 0}, {}, "workloads.w.locomo.repeats"),
        ({"kind": "longmemeval_v2"}, {}, "has no questions.jsonl"),
        ({"kind": "bfcl", "categories": ["memory_kv"], "environment": "nowhere"}, {}, "has no BFCL harness"),
        ({"arms": ["x"]}, {"arms": {"x": {"kind": "gateway", "settings": {"speed": 1}}}}, "no setting speed"),
        ({"arms": ["x"]}, {"arms": {"x": {"kind": "headroom", "program": "nowhere"}}}, "There is no nowhere"),
        ({}, {"engine": {"command": ["nowhere"]}}, "there is no program nowhere"),
        ({}, {"engine": None}, "engine: it is needed"),
    ],
)
def test_a_bad_matrix_is_refused_before_anything_runs(tmp_path, workload, changes, complaint):
    file = fixtures.matrix_file(tmp_path, {"kind": "locomo"} | workload, **changes)
    with pytest.raises(AgentMemError, match=re.escape(complaint)):
        runner.run(file, fixtures.locomo(tmp_path), tmp_path / "out", [], dry=False)
    assert not (tmp_path / "out").exists()
