"""Quick, seeded versions of the long runs: fuzzing, the API against its description, and faults."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from agentmem_bench.faults import chaos, load
from agentmem_bench.speed import throughput
from agentmem_bench.speed.rivals import Rivals
from agentmem_cli.replaying.protocols import PATHS
from tests.real.engines import ROOT

pytestmark = pytest.mark.real

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,ignored_auth"
)


@pytest.mark.parametrize(
    ("target", "runs"),
    [
        ("formats", 1500),
        ("selectors", 3000),
        ("requests", 20_000),
        ("heads", 20_000),
        ("engine_output", 10_000),
        ("memory_requests", 20_000),
        ("memory_texts", 3000),
    ],
)
def test_fuzzing_finds_no_crash(tmp_path, target, runs):
    command = [
        sys.executable,
        "-m",
        "tests.fuzz.targets",
        target,
        "-seed=1",
        f"-runs={runs}",
        f"-artifact_prefix={tmp_path}/",
    ]
    variables = os.environ | {"PYTHONHASHSEED": "0", "TMPDIR": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace", env=variables)
    assert (done.returncode, f"Done {runs} " in done.stderr) == (0, True), (
        done.stdout[-3000:] + done.stderr[-1000:]
    )


def test_the_api_keeps_to_its_description(start, engine, tmp_path):
    """SCHEMATHESIS_EXAMPLES makes it a long run."""
    engine.replies.clear()
    stack = start(api_keys="admin-key:a::admin").stack
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        stack.url.replace("/v1", "/openapi.json"),
    ]
    options = [
        "--checks",
        CHECKS,
        "--seed=1",
        f"--max-examples={os.environ.get('SCHEMATHESIS_EXAMPLES', 25)}",
    ]
    done = subprocess.run(
        [*command, *options, "--header=authorization: Bearer admin-key"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(done.stdout[-6000:])
    assert done.returncode == 0
    assert not [line for line in stack.log.splitlines() if "Traceback" in line]


def test_the_promises_hold_under_kills_and_stalls():
    assert chaos.run(seed=1, faults=16, history_file=None)


def test_many_streams_and_many_requests_are_all_answered():
    assert load.soak(12)
    assert throughput.run(Rivals(), list(PATHS), 1)
