"""The built wheel, in a new environment outside the checkout."""

import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from agentmem_kv.http_client import Client
from tests.samples import TOOLS, lookup, orders, orders_json

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[2]


def test_the_wheel_serves_and_loads_the_models_with_no_extra(engine, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env"]
    subprocess.run([*pip, "install", "--quiet", "--constraint", ROOT / "constraints.txt", wheel], check=True)
    flags = ["--upstream", engine.url, "--data-dir", "data", "--port", "0", "--grpc-port", "0"]
    with subprocess.Popen(
        [tmp_path / "env/bin/agentmem-kv", "serve", *flags], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            log = ""
            while not ((ready := re.search(r"point your agent at (\S+)", log)) and "models are ready" in log):
                log += (line := process.stderr.readline())
                assert line, log
                assert "Cannot load" not in line
            with closing(Client(ready[1])) as client:
                client.call("/v1/chat/completions", {"messages": lookup(orders_json()), "tools": TOOLS})
        finally:
            process.terminate()
    view = engine.received[-1].body["messages"][-1]["content"]
    assert view.startswith("[Excerpt")
    assert orders()[217]["tracking"] in view
    assert process.returncode == 0
