"""One long tool result, end to end."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from rich.console import Console

from agentmem_cli.local_gateway import LocalGateway, free_port
from agentmem_cli.made_requests import tool_request
from agentmem_kv.errors import AgentMemError, StartupError, Unavailable
from agentmem_kv.http_client import Client
from agentmem_kv.references import SCHEME
from agentmem_kv.settings import load_settings
from agentmem_kv.text import JsonObject, encode, printable

# The smallest of its family that answers from a tool's result instead of echoing it.
_SMALL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_QUESTION = "What is the version number of the package uvloop?"
_START_TIMEOUT_S = 600
_FLOAT32_MEMORY_BYTES = 15e9

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def run_demo(file: Path | None, question: str | None, model: str | None) -> None:
    settings = load_settings()
    name, text = ("get_data", _read(file)) if file else ("pip_inspect", _pip_inspect())
    request = tool_request(question or _QUESTION, name, {}, text)
    own = settings.model_dump(
        mode="json",
        exclude_unset=True,
        exclude={"upstream", "data_dir", "host", "http_port", "grpc_port", "api_keys"},
    )
    with ExitStack() as cleanup:
        upstream = settings.upstream
        if "upstream" not in settings.model_fields_set:
            model = model or _SMALL_MODEL
            upstream = cleanup.enter_context(_small_engine(model))
            own.setdefault("tokenizer", model)
        with console.status("Starting the gateway"):
            client = cleanup.enter_context(LocalGateway(upstream, **own)).client
        model = model or client.call("/v1/models")["data"][0]["id"]
        _show(
            client,
            request
            | {
                "model": model,
                "max_tokens": 1000 if "upstream" in settings.model_fields_set else 100,
                "temperature": 0,
            },
            text,
        )


def _show(client: Client, request: JsonObject, text: str) -> None:
    assembled = client.call("/v1/assemble", request)
    console.rule("The question")
    console.print(request["messages"][1]["content"])
    console.rule("What the model sees of the tool's result")
    console.print(printable(assembled["request"]["messages"][-1]["content"]))
    console.rule("Prompt tokens")
    console.print(f"{assembled['tokens_before']:,} before, {assembled['tokens_after']:,} after")
    with console.status(f"Asking {request['model']}"):
        message = client.call("/v1/chat/completions", request)["choices"][0]["message"]
    console.rule("The model's answer")
    console.print(printable(message.get("content") or json.dumps(message.get("tool_calls"))))
    console.rule("The original")
    if not assembled["references"]:
        console.print("It is short, so it went to the model as it is.")
    for reference in assembled["references"]:
        stored = client.request("GET", f"/v1/refs/{reference.removeprefix(SCHEME)}").content
        if stored != encode(text):
            raise AgentMemError(f"{reference} does not read back as it was sent")
        console.print(f"{reference} reads back identical: {len(stored):,} bytes")


def _read(file: Path) -> str:
    try:
        return file.read_bytes().decode()
    except (OSError, UnicodeDecodeError) as error:
        raise StartupError(f"Cannot read {file} as UTF-8 text: {error}") from error


def _pip_inspect() -> str:
    done = subprocess.run(
        [sys.executable, "-m", "pip", "inspect"], capture_output=True, env=os.environ | {"PYTHONUTF8": "1"}
    )
    if done.returncode:
        raise StartupError("`pip inspect` does not run here. Give --file and --question")
    return done.stdout.decode()


@contextmanager
def _small_engine(model: str) -> Iterator[str]:
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "fastapi"))):
        raise StartupError(
            "Set AGENTMEM_UPSTREAM to your engine's URL, or install the extra `demo` for a small model"
        )
    _download(model)
    port = free_port()
    command = [
        str(Path(sys.executable).with_name("transformers")),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--dtype",
        _quickest_dtype(),
    ]
    url = f"http://127.0.0.1:{port}/v1"
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            with console.status(f"Starting {model}"):
                ready = _wait_until_serving(url, process)
            if not ready:
                log.seek(0)
                raise StartupError(
                    f"`transformers serve` did not start:\n{log.read()[-2000:].decode(errors='replace')}"
                )
            yield url
        finally:
            process.terminate()


def _quickest_dtype() -> str:
    """On a CPU without instructions for bfloat16, float32 is several times faster, for twice the memory."""
    import torch

    has_bfloat16 = any(found for name, found in torch.cpu.get_capabilities().items() if "bf16" in name)
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if torch.accelerator.is_available() or has_bfloat16 or memory_bytes < _FLOAT32_MEMORY_BYTES:
        return "auto"
    return "float32"


def _download(model: str) -> None:
    from huggingface_hub import snapshot_download

    if not Path(model).is_dir():
        console.print(f"Fetching {model}, unless it is cached already")
        try:
            snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.jinja", "model*.safetensors"])
        except Exception as error:  # The hub's errors share no narrower base class.
            raise StartupError(f"Cannot download {model}: {error}") from error


def _wait_until_serving(url: str, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + _START_TIMEOUT_S
    with closing(Client(url)) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(Unavailable):
                if client.request("GET", "/health").status == 200:
                    return True
            time.sleep(0.2)
    return False
