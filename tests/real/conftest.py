import pytest

from agentmem_bench.collector import Collector
from tests.real.engines import watched_vllm


@pytest.fixture(scope="session")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="session")
def vllm(collector):
    variables = {"OTEL_SERVICE_NAME": "vllm", "OTEL_BSP_SCHEDULE_DELAY": "200"}
    with watched_vllm(["--otlp-traces-endpoint", collector.url], variables) as running:
        yield running
