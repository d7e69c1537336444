"""Headroom, a proxy that compresses tool results, as a peer to compare with."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import check_output

from agentmem_bench.servers import serving
from agentmem_bench.stack import free_port
from agentmem_kv.errors import StartupError

# Its cache of replies and its rate limit would answer in the engine's place.
_FLAGS = ("--no-telemetry", "--no-subscription-tracking", "--no-cache", "--no-rate-limit")
_OFFLINE = {
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_BEACON": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_START_TIMEOUT_S = 300


@dataclass(frozen=True)
class Headroom:
    url: str
    pid: int


def version(program: Path) -> str:
    if not program.is_file():
        raise StartupError(f"There is no {program}. `scripts/peers.sh headroom` installs it")
    return check_output([program.absolute(), "--version"], text=True).split()[-1]


@contextmanager
def running(program: Path, upstream: str, log: Path | None = None) -> Iterator[Headroom]:
    """With a home folder of its own, so that nothing carries over from an earlier run."""
    url = f"http://127.0.0.1:{(port := free_port())}/v1"
    command = [str(program.absolute()), "proxy", "--host", "127.0.0.1", "--port", str(port), *_FLAGS]
    command += [f"--{api}-api-url={upstream.removesuffix('/v1')}" for api in ("openai", "anthropic")]
    bundled = program.absolute().parents[1].glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    with tempfile.TemporaryDirectory(prefix="agentmem-headroom-") as home:
        variables = _OFFLINE | {"HOME": home} | {"TIKTOKEN_CACHE_DIR": str(next(bundled, home))}
        with serving(command, variables, url, log or Path(home, "log"), _START_TIMEOUT_S) as process:
            yield Headroom(url, process.pid)
