"""compose.yaml and its overlays, as far as they can be run without a container engine."""

import copy
import json
import os
import re
import signal
import subprocess
import threading
import tomllib
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path

import grpc
import pytest

from agentmem_bench.collector import Collector
from agentmem_bench.network import Network
from agentmem_bench.postgres import Postgres
from agentmem_bench.stack import children_of
from agentmem_kv.http_client import Client
from agentmem_kv.settings import Settings
from agentmem_kv.v1 import chat_pb2, gateway_pb2, gateway_pb2_grpc
from tests.real.composed import OURS, Project, configuration
from tests.real.engines import MODEL, ROOT, SHALLOW
from tests.samples import TOOLS, lookup, orders_json, reference, user
from tests.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]

CPU, EXTERNAL, GPU_RETRIEVER = (f"deploy/{name}.yaml" for name in ("cpu", "external-engine", "gpu-retriever"))
COMBINATIONS = [
    (),
    (CPU,),
    (EXTERNAL,),
    (GPU_RETRIEVER,),
    (GPU_RETRIEVER, EXTERNAL),
    (GPU_RETRIEVER, CPU),
    (CPU, EXTERNAL),
]
ELSEWHERE = "http://elsewhere:8000/v1"


def combined(overlays):
    return configuration(
        "compose.yaml", *overlays, **({"AGENTMEM_UPSTREAM": ELSEWHERE} if EXTERNAL in overlays else {})
    )


@pytest.mark.parametrize(
    "overlays", COMBINATIONS, ids=lambda each: "+".join(Path(file).stem for file in each) or "plain"
)
def test_every_combination_is_valid_pinned_and_private(overlays):
    assert {f"deploy/{each.name}" for each in (ROOT / "deploy").glob("*.yaml")} == {
        CPU,
        EXTERNAL,
        GPU_RETRIEVER,
    }
    services, stages = combined(overlays), re.findall(r" AS (\S+)", (ROOT / "Dockerfile").read_text())
    ports = {
        (name, each["host_ip"], each["published"])
        for name in services
        for each in services[name].get("ports", ())
    }
    assert ports == {
        ("gateway", "127.0.0.1", "8080"),
        ("gateway", "127.0.0.1", "50051"),
        ("jaeger", "127.0.0.1", "16686"),
    }
    built = {each["image"]: each["build"]["target"] for each in services.values() if "build" in each}
    assert (sorted(built.values()), set(built.values()) <= set(stages)) == (["core", "retriever"], True)
    for name, service in services.items():
        assert service["image"] in built or re.search(r":v?\d+\.\d+", service["image"])
        assert "healthcheck" in service or name == "secrets"
        assert all(
            Path(each["source"]).exists() for each in service.get("volumes", ()) if each["type"] == "bind"
        )
        ours = {each[9:].lower() for each in service.get("environment", ()) if each.startswith("AGENTMEM_")}
        assert ours <= Settings.model_fields.keys()
    assert {name for name in OURS if built[services[name]["image"]] == "retriever"} == {"retriever"}
    on_gpu = {name for name, service in services.items() if "nvidia" in str(service.get("deploy"))}
    assert on_gpu == {"vllm"} - {"vllm" for each in overlays if each != GPU_RETRIEVER} | {
        "retriever" for each in overlays if each == GPU_RETRIEVER
    }
    if EXTERNAL in overlays:
        assert "vllm" not in services
        assert {services[name]["environment"]["AGENTMEM_UPSTREAM"] for name in ("gateway", "kv_monitor")} == {
            ELSEWHERE
        }
    else:
        (pin,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][
            "engine"
        ]
        tested = re.search(r"^version=(.*)", (ROOT / "scripts/vllm-cpu.sh").read_text(), re.MULTILINE)[1]
        documented = re.search(r"`ENGINE_IMAGE` \| vLLM (\S+)", (ROOT / "docs/deployment.md").read_text())[1]
        assert (pin, f":v{documented}" in services["vllm"]["image"]) == (f"vllm=={tested}", True)
    assert (
        abs(int(services["qdrant"]["image"].split(".")[1]) - int(version("qdrant-client").split(".")[1])) <= 1
    )


class AbsentQdrant(BaseHTTPRequestHandler):
    """In place of a Qdrant server. It shows that the retriever calls the right place with the right key."""

    def do_GET(self):
        self.server.keys.add(self.headers["api-key"])
        self.send_response(200 if self.path == "/readyz" else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def project():
    """What our services stand on: the secrets, PostgreSQL, vLLM, and receivers for Jaeger and Qdrant."""
    services = configuration("compose.yaml", CPU, ENGINE_MODEL=MODEL, ENGINE_SERVED_NAME="small")
    with ExitStack() as stack:
        project = Project(stack.enter_context(Network()), services)
        project.start("secrets")
        assert project.processes["secrets"].wait() == 0
        project.collector = stack.enter_context(Collector(f"{project.addresses['jaeger']}:4317"))
        # The small model's own template has no tools.
        for_tests = [
            *SHALLOW,
            "--enforce-eager",
            "--block-size=32",
            f"--chat-template={ROOT}/scripts/tools-chat-template.jinja",
        ]
        project.start("vllm", [ROOT / "scripts/vllm-cpu.sh", "run", *project.arguments("vllm"), *for_tests])
        stack.callback(
            lambda: [os.kill(each, signal.SIGKILL) for each in children_of(project.processes["vllm"].pid)]
        )
        given = project.environment("postgres")
        password = Path(given["POSTGRES_PASSWORD_FILE"]).read_text()
        postgres = Postgres(project.addresses["postgres"], 5432, given["POSTGRES_USER"], password)
        stack.enter_context(postgres).create(given["POSTGRES_DB"])
        project.qdrant = stack.enter_context(
            ThreadingHTTPServer((project.addresses["qdrant"], 6333), AbsentQdrant)
        )
        project.qdrant.keys = set()
        threading.Thread(target=project.qdrant.serve_forever, daemon=True).start()
        stack.callback(project.qdrant.shutdown)
        for name in ("postgres", "qdrant", "vllm"):
            project.wait(name, 600)
        yield project


def converse(project, seed):
    """Raises unless every service does its part."""
    project.up("gateway")
    with closing(Client(f"http://{project.published('gateway', 8080)}")) as client:
        before = client.call("/v1/kv")
        assert before["engines"][0]["state"]["sources"] == ["block_trace", "events", "metrics"]
        messages, usages = (
            [{"role": "system", "content": f"Shop {seed}"}, *lookup(text := orders_json(seed=seed))],
            [],
        )
        for _ in range(2):
            reply = client.call(
                "/v1/chat/completions", {"messages": messages, "tools": TOOLS, "max_tokens": 2}
            )
            messages += [reply["choices"][0]["message"], user("And where does ORD-1003 go?")]
            usages.append(reply["usage"]["agentmem"])
        assert {part for each in usages for part in each["degraded"]} <= {"qdrant"}
        assert usages[1]["cached_tokens"] > usages[0]["prompt_tokens"] - 64 > 1000
        assert client.request("GET", f"/v1/refs/{reference(text)[6:]}").content == text.encode()
        window = client.call(f"/v1/kv?since_ms={before['time_ms']}")["engines"][0]["window"]
        assert window["uncached_prefill_tokens"] == sum(
            each["prompt_tokens"] - each["cached_tokens"] for each in usages
        )
        assert window["peak_source"] == "exact"


def test_the_file_s_own_commands_variables_and_health_checks_make_a_working_stack(project):
    assert not any(map(project.is_healthy, OURS))
    converse(project, 1)
    with closing(Client(f"http://{project.published('gateway', 8080)}")) as client:
        assert client.call("/v1/window") == {"model": "small", "window_tokens": 8192}
    address = project.published("gateway", 50051)
    with grpc.insecure_channel(address) as channel:
        request = chat_pb2.ChatRequest(max_tokens=2)
        for question in (b"Count to three.", b"And back."):
            request.messages.add(role="user", content=question)
            reply = gateway_pb2_grpc.GatewayServiceStub(channel).ChatCompletion(
                gateway_pb2.ChatCompletionRequest(request=request)
            )
            request.messages.append(reply.completion.choices[0].message)
        assert (reply.completion.usage.completion_tokens, reply.completion.usage.agentmem.degraded) == (2, [])
    body = json.dumps({"request": {"messages": [{"role": "user", "content": "SGVsbG8="}], "max_tokens": 2}})
    printed = subprocess.check_output(
        ["grpcurl", "-plaintext", "-d", body, address, "agentmem_kv.v1.GatewayService/ChatCompletion"]
    )
    assert json.loads(printed)["completion"]["model"] == "small"
    for name in OURS:
        with closing(Client(f"http://{project.addresses[name]}:9464")) as client:
            assert f"agentmem_{name}_process_cpu".encode() in client.request("GET", "/metrics").content
    until(lambda: {each.service for each in project.collector.spans()} >= {*OURS, "vllm"})

    key = Path(
        project.local("qdrant", re.search(r"<(\S+)\)", project.services["qdrant"]["command"][-1])[1])
    ).read_text()
    until(lambda: "The models are ready" in project.log("retriever"), 300)
    converse(project, 2)
    until(lambda: key in project.qdrant.keys)
    assert not any("Traceback" in project.log(name) for name in OURS)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("gateway", "retriever:50063", "retriever:50036"),
        ("kv_monitor", "vllm:5607", "vllm:5559"),
        ("gateway", "SECRETS_DIR", "SECRET_DIR"),
    ],
)
def test_a_wrong_port_or_variable_would_be_noticed(project, name, right, wrong):
    original = copy.deepcopy(project.services[name])
    project.services[name] = json.loads(json.dumps(original).replace(right, wrong))
    assert project.services[name] != original
    try:
        for each in (name, "gateway"):
            project.stop(each)
        with pytest.raises(Exception, match=r"assert|answered 503"):
            converse(project, wrong)
    finally:
        project.stop(name)
        project.services[name] = original
