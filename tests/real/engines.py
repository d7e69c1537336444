"""A real vLLM on the CPU."""

import os
import signal
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agentmem_bench.client import Client

ROOT = Path(__file__).parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK_TOKENS = 32


@contextmanager
def running_vllm(url, port, flags, log, variables):
    command = [ROOT / "scripts/vllm-cpu.sh", "serve", MODEL, str(port), *flags]
    with (
        log.open("w") as file,
        subprocess.Popen(
            command, stdout=file, stderr=file, start_new_session=True, env=os.environ | variables
        ) as process,
        closing(Client(url)) as client,
    ):
        try:
            while True:
                assert process.poll() is None, log.read_text()[-4000:]
                with suppress(OSError):
                    if client.request("GET", "/health").status == 200:
                        break
                time.sleep(1)
            yield client
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
