"""A real vLLM on the CPU."""

import json
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from agentmem_bench.servers import serving
from agentmem_bench.stack import free_port
from agentmem_kv.http_client import Client

ROOT = Path(__file__).parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK_TOKENS = 32
# For tests that count tokens and blocks: two layers of random weights prefill ten times as fast as the
# model's thirty. What it says is then noise, unless a grammar or a bias decides it.
SHALLOW = ["--hf-overrides", '{"num_hidden_layers": 2}', "--load-format", "dummy"]


@contextmanager
def running_vllm(url, port, flags, log, variables):
    command = [ROOT / "scripts/vllm-cpu.sh", "serve", MODEL, str(port), *SHALLOW, *flags]
    with serving(command, variables, url, log, 1200), closing(Client(url)) as client:
        yield client


@contextmanager
def watched_vllm(flags, variables):
    """Its URL and a client. It has KV events, the plug-in, and a small cache of 300 blocks."""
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
            *("--num-gpu-blocks-override", "300", *flags),
        ]
        variables = {"PYTHONPATH": f"{ROOT / 'vllm_plugin'}:{Path(__file__).parent}"} | variables
        with running_vllm(url, port, flags, Path(folder, "log"), variables) as client:
            yield url, client


def forced_call(engine, name):
    """Options for a short and whole call, whatever the model would say.

    Where the grammar leaves a choice, such as more white space, the bias takes JSON's next mark.
    """
    marks = {'"': 100, "}": 75, ":": 50, "{": 25}
    return {
        "tool_choice": {"type": "function", "function": {"name": name}},
        "logit_bias": {
            engine.call("/tokenize", {"prompt": mark})["tokens"][0]: marks[mark] for mark in marks
        },
        "max_tokens": 100,
    }
