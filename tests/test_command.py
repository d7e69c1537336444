"""The `agentmem-kv` command."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from importlib.metadata import version

import pytest

from agentmem_bench.stack import free_port
from agentmem_kv.errors import Unavailable
from agentmem_kv.http_client import Client
from agentmem_kv.settings import load_settings
from tests.samples import lookup, orders, orders_json, reference, says
from tests.waiting import until

COMMAND = [sys.executable, "-m", "agentmem_cli"]
ORDERS = orders_json()


def run(*arguments, timeout=120, **variables):
    return subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, env=os.environ | variables, timeout=timeout
    )


def test_version():
    assert run("--version").stdout == f"agentmem-kv {version('agentmem-kv')}\n"


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["--upstream", "localhost:8000"], {}, "upstream: must be an http(s) URL that ends in /v1"),
        (["--profile", "slow"], {}, "profile"),
        (["--config", "missing.toml"], {}, "missing.toml"),
        ([], {"AGENTMEM_API_KEYS": "hunter2"}, "key:tenant"),
    ],
)
def test_a_bad_setting_is_named(arguments, variables, cause):
    done = run("serve", *arguments, **variables)
    assert done.returncode == 1
    assert cause in done.stderr
    assert not re.search("Traceback|hunter2", done.stderr)


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "settings.toml").write_text('port = 1\ngrpc-port = 1\nhost = "file"\n')
    monkeypatch.setenv("AGENTMEM_GRPC_PORT", "2")
    monkeypatch.setenv("AGENTMEM_HOST", "variable")
    settings = load_settings(config, host="flag")
    assert (settings.http_port, settings.grpc_port, settings.host) == (1, 2, "flag")


def test_a_folder_or_a_port_in_use_is_named(stack, tmp_path):
    assert "Another agentmem-kv is using" in run("serve", "--data-dir", str(stack.data_dir)).stderr
    port = re.search(r":(\d+)/", stack.url)[1]
    assert (
        f"port {port}"
        in run("serve", "--data-dir", str(tmp_path), "--port", port, "--profile", "fast").stderr
    )


def test_sigterm_stops_every_process_cleanly(start):
    stack = start().stack
    child = stack.service_pid("retriever")
    assert stack.stop() == 0
    assert "Traceback" not in stack.log
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_a_service_that_dies_is_started_again(start):
    agent = start()
    os.kill(agent.stack.service_pid("retriever"), signal.SIGKILL)
    seeds = iter(range(10**6))
    until(lambda: "x-agentmem-degraded" not in agent.post(lookup(orders_json(seed=next(seeds)))).headers)
    assert "JSON, 300 records" in agent.seen[-1]["content"]


def test_services_run_apart_and_a_request_gets_through_without_them(engine, tmp_path):
    port, back_ends = free_port(), ("canonicalizer", "segment_store", "retriever")
    variables = {f"AGENTMEM_{name.upper()}_ADDRESS": f"127.0.0.1:{free_port()}" for name in back_ends}
    flags = [
        "--upstream",
        engine.url,
        "--data-dir",
        str(tmp_path),
        "--port",
        str(port),
        "--grpc-port",
        "0",
        "--profile",
        "fast",
    ]
    seeds = iter(range(10**6))

    def ask():
        text = orders_json(seed=next(seeds))
        messages = [{"role": "system", "content": reference(text)}, *lookup(text)]
        try:
            response = client.request(
                "POST", "/v1/assemble", {"messages": messages}, {"x-agentmem-mode": "always"}
            )
        except Unavailable:
            return None
        if response.status == 503:  # Until the store first answers, the gateway cannot know of its keys.
            return None
        assembled = response.json()
        return text, assembled["degraded"], assembled["request"]["messages"][-1]["content"]

    with ExitStack() as stack, closing(Client(f"http://127.0.0.1:{port}")) as client:
        processes = {}
        for name in (*back_ends, "gateway"):
            processes[name] = stack.enter_context(
                subprocess.Popen([*COMMAND, "service", name, *flags], env=os.environ | variables)
            )
            stack.callback(processes[name].terminate)
        until(lambda: (answer := ask()) and not answer[1])
        outcomes = []
        for name in ("canonicalizer", "retriever", "segment_store"):
            processes[name].terminate()
            assert processes[name].wait() == 0
            outcomes.append(ask())
    assert [each[1] for each in outcomes] == [
        ["canonicalizer"],
        ["canonicalizer", "retriever"],
        ["canonicalizer", "segment_store"],
    ]
    (_, _, view), (text, _, ends), (whole, _, passed) = outcomes
    assert "JSON, 300 records" in view
    assert all(part in ends for part in (reference(text), text[:100], text[-100:]))
    assert passed == whole


def test_the_demo_shows_the_view_the_answer_and_that_nothing_is_lost(engine, tmp_path):
    (file := tmp_path / "orders.json").write_text(ORDERS)
    engine.replies.append(says("To [bold]Quito."))
    done = run(
        "demo",
        "--file",
        str(file),
        "--question",
        "Where does ORD-1217 go?",
        AGENTMEM_UPSTREAM=engine.url,
        AGENTMEM_PROFILE="fast",
    )
    assert done.returncode == 0, done.stderr
    assert all(
        part in done.stdout
        for part in (reference(ORDERS), orders()[217]["tracking"], "To [bold]Quito.", "identical")
    )
