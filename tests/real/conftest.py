import json
import tempfile
from pathlib import Path

import pytest

from agentmem_bench.collector import Collector
from agentmem_bench.stack import free_port
from tests.real.engines import ROOT, running_vllm


@pytest.fixture(scope="session")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="session")
def vllm(collector):
    """Its cache of 300 blocks is small enough to overflow."""
    url = f"http://127.0.0.1:{(port := free_port())}/v1"
    with tempfile.TemporaryDirectory() as folder:
        events = {
            "enable_kv_cache_events": True,
            "publisher": "zmq",
            "endpoint": f"ipc://{folder}/events",
            "replay_endpoint": f"ipc://{folder}/replay",
        }
        flags = [
            *("--kv-events-config", json.dumps(events), "--scheduler-cls", "agentmem_block_trace.Scheduler"),
            *("--otlp-traces-endpoint", collector.url, "--num-gpu-blocks-override", "300"),
        ]
        variables = {
            "PYTHONPATH": str(ROOT / "vllm_plugin"),
            "OTEL_SERVICE_NAME": "vllm",
            "OTEL_BSP_SCHEDULE_DELAY": "200",
        }
        with running_vllm(url, port, flags, Path(folder, "log"), variables) as client:
            yield url, client
