"""Adding a folder with the real command, and asking about it."""

import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from agentmem_bench.stack import Stack, environment
from agentmem_kv.errors import AgentMemError


def add_code(stack: Stack, folder: Path, name: str) -> None:
    command = [sys.executable, "-m", "agentmem_cli", "assets", "add", "code", str(folder), "--name", name]
    done = subprocess.run([*command, "--url", stack.url], env=environment({}), capture_output=True, text=True)
    if done.returncode:
        raise AgentMemError(done.stdout + done.stderr)


def ask(stack: Stack, name: str, route: str, **query: object) -> Any:
    """None if the symbol is unknown."""
    response = stack.client.request(
        "GET", f"/v1/assets/{name}/{route}?{urlencode(query | {'scope': 'default'})}"
    )
    if response.status not in (200, 404):
        raise AgentMemError(f"{route} of {query} answered {response.status}: {response.content!r}")
    return response.json() if response.status == 200 else None
