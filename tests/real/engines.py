"""A real vLLM on the CPU."""

from contextlib import closing, contextmanager
from pathlib import Path

from agentmem_bench.client import Client
from agentmem_bench.servers import serving

ROOT = Path(__file__).parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK_TOKENS = 32


@contextmanager
def running_vllm(url, port, flags, log, variables):
    command = [ROOT / "scripts/vllm-cpu.sh", "serve", MODEL, str(port), *flags]
    with serving(command, variables, url, log, 1200), closing(Client(url)) as client:
        yield client
