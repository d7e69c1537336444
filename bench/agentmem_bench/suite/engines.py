"""A cold engine for one run."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from agentmem_bench import servers
from agentmem_bench.stack import free_port
from agentmem_bench.suite.matrix import EngineSpec, ModelSpec
from agentmem_kv.http_client import Client


@dataclass(frozen=True)
class Engine:
    url: str
    model: str
    # These stay empty for a scripted engine, which has no figures of its own.
    kv_events: str = ""
    version: str = ""
    pid: int | None = None

    def totals(self) -> dict[str, float]:
        """Its running sums."""
        if self.pid is None:
            return {}
        totals = {"generation.wall_s": Page(self.url).total("vllm:e2e_request_latency_seconds_sum")}
        return totals if (cpu_s := servers.cpu_s(self.pid)) is None else totals | {"generation.cpu_s": cpu_s}


class Page:
    """One reading of a server's Prometheus metrics."""

    def __init__(self, url: str) -> None:
        with closing(Client(url)) as client:
            text = client.request("GET", "/metrics").content.decode()
        self._samples = [each for family in text_string_to_metric_families(text) for each in family.samples]

    def total(self, name: str, **labels: str) -> float:
        return sum(
            each.value
            for each in self._samples
            if each.name == name and labels.items() <= each.labels.items()
        )


@contextmanager
def cold_vllm(spec: EngineSpec, model: ModelSpec, log: Path) -> Iterator[Engine]:
    """It has answered one short request, since the first also pays for setting up kernels."""
    url = f"http://127.0.0.1:{(port := free_port())}/v1"
    with tempfile.TemporaryDirectory() as folder:
        sockets = {"endpoint": f"ipc://{folder}/events", "replay_endpoint": f"ipc://{folder}/replay"}
        events = {"enable_kv_cache_events": True, "publisher": "zmq"} | sockets
        command = [
            *(each.replace("{model}", model.name).replace("{port}", str(port)) for each in spec.command),
            *model.flags,
            f"--kv-events-config={json.dumps(events)}",
            "--scheduler-cls=agentmem_block_trace.Scheduler",
        ]
        variables = spec.environment | model.environment | {"PYTHONPATH": os.path.abspath(spec.plugin)}
        # vLLM compiles kernels with programs that are installed beside it.
        beside = os.path.dirname(os.path.abspath(shutil.which(command[0]) or command[0]))
        variables.setdefault("PATH", f"{beside}{os.pathsep}{os.environ.get('PATH', '')}")
        with (
            servers.serving(command, variables, url, log, spec.start_timeout_s) as process,
            closing(Client(url)) as client,
        ):
            hello = [{"role": "user", "content": "Hello."}]
            client.call("/v1/chat/completions", {"model": model.name, "messages": hello, "max_tokens": 4})
            version = client.call("/version")["version"]
            yield Engine(url, model.name, ",".join(sockets.values()), version, process.pid)
