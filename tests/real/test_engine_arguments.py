"""Every argument that the project gives vLLM, or tells users to, is put to vLLM's own parser."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from agentmem_cli import parsers
from agentmem_gateway.clients.engine_quirks import drops_unlisted_calls
from agentmem_gateway.conversation import catalogue
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_kv.tokens import ESTIMATE
from tests.model_replies import CALLS
from tests.real.cluster import rendered
from tests.real.composed import configuration
from tests.real.engines import MODEL, ROOT
from tests.samples import tool

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

DOCS = (ROOT / "docs/deployment.md").read_text().partition("### Another model")[2].partition("\n## ")[0]
HEADER, _, *FAMILIES = (
    [cell.strip(" `") for cell in row.split("|")] for row in re.findall(r"(?m)^\|(.*)\|$", DOCS)
)
CPU, GPU_RETRIEVER = "deploy/cpu.yaml", "deploy/gpu-retriever.yaml"


def composed(*overlays, **variables):
    engine = configuration("compose.yaml", *overlays, **variables)["vllm"]
    return engine["entrypoint"][1:] + engine["command"]


def charted(**vllm):
    manifests = rendered({"vllm": vllm, "env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://jaeger:4317"}})
    (engine,) = manifests["StatefulSet", "t-vllm"]["spec"]["template"]["spec"]["containers"]
    return engine["command"][1:] + engine["args"]


def benchmarked():
    matrix = yaml.safe_load((ROOT / "bench/gpu.yaml").read_text())
    line = [each.replace("{port}", "8000") for each in matrix["engine"]["command"][1:]]
    return {f"bench {name}": line + model["flags"] for name, model in matrix["models"].items()}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    (example := tmp_path_factory.mktemp("docs") / ".env").write_text(re.search(r"```sh\n([^`]*)", DOCS)[1])
    lines = {
        "plain": composed(),
        "cpu": composed(CPU),
        "gpu-retriever": composed(GPU_RETRIEVER),
        "cpu, another model": composed(CPU, ENGINE_MODEL=MODEL),
        "example": composed(env_file=example),
        "variables": composed(
            ENGINE_SERVED_NAME="a b",
            ENGINE_GPUS="2",
            ENGINE_WINDOW="1000000",
            ENGINE_ARGS="--port 8001",
            ENGINE_HOST_CACHE_GB="200",
        ),
        "chart": charted(),
        "values": charted(
            servedNames=["a", "b"], gpus=2, window=1_000_000, args=["--port", "8001"], hostCacheGb=200
        ),
        "chart, thinking": charted(reasoningParser="qwen3"),
        "wrong flag": composed(ENGINE_ARGS="--no-such-flag"),
        "wrong tool parser": composed(ENGINE_TOOL_PARSER="hermez"),
        "wrong reasoning parser": composed(ENGINE_REASONING_PARSER="qwen9"),
        **{name: composed(**dict(zip(HEADER[1:], row, strict=True))) for name, *row in FAMILIES},
        **benchmarked(),
    }
    request = parsers.probe(MODEL)
    brief = catalogue.stub(CHAT, CHAT.read_tool(request["tools"][0])).raw
    tools = {"whole": request["tools"], "brief": [brief], "unlisted": [tool("another")]}
    done = subprocess.run(
        [ROOT / "scripts/vllm-cpu.sh", "run", "python", "-P", Path(__file__).with_name("vllm_parsers.py")],
        input=json.dumps({"lines": lines, "calls": CALLS, "request": request, "tools": tools}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_only_the_wrong_lines_are_refused(read):
    refused = {name: line["error"] for name, line in read["lines"].items() if "error" in line}
    assert refused.keys() == {"wrong flag", "wrong tool parser", "wrong reasoning parser"}, refused
    assert len(FAMILIES) > 10


def test_the_engine_chooses_the_window_and_only_a_thinking_model_gets_a_reasoning_parser(read):
    lines = [
        read["lines"][name] for name in ("plain", "gpu-retriever", "cpu", "cpu, another model", "example")
    ]
    assert {line["max_model_len"] for line in lines} == {-1}
    assert [line["reasoning_parser"] for line in lines] == ["", "", "qwen3", "", "qwen3"]
    assert lines[-1]["default_chat_template_kwargs"] == {"enable_thinking": False}


def test_the_variables_and_the_chart_s_values_start_the_same_engine(read):
    lines = read["lines"]
    assert (lines["chart"], lines["values"]) == (lines["plain"], lines["variables"])
    names = ("served_model_name", "tensor_parallel_size", "max_model_len", "port", "kv_offloading_size")
    assert [lines["values"][name] for name in names] == [["a", "b"], 2, 1_000_000, 8001, 200]


def test_each_parser_that_the_doctor_names_reads_that_way_of_calling(read):
    assert read["calls"]["whole"] == {name: [["get_weather", {"city": "Oslo"}]] for name in CALLS}


def test_each_parser_keeps_a_call_to_a_tool_that_is_listed_briefly(read):
    assert read["calls"]["brief"] == read["calls"]["whole"]


def test_the_gateway_knows_which_parsers_drop_a_call_to_an_unlisted_tool(read):
    dropping = [
        name for name, found in read["calls"]["unlisted"].items() if found != read["calls"]["whole"][name]
    ]
    assert dropping == [name for name in CALLS if drops_unlisted_calls(name, ESTIMATE)]
