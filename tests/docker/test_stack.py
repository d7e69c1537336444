"""`docker compose up`, and what an operator does afterwards. The tests share one stack, and run in order."""

import json
import re
import secrets

import pytest

from tests.docker.conftest import KEY, NAME
from tests.docker.images import ROOT, run
from tests.samples import TOOLS, lookup, orders_json, reference
from tests.waiting import until

pytestmark = [pytest.mark.docker, pytest.mark.timeout(3600)]
CHAT = "/v1/chat/completions"
OURS = {"gateway", "canonicalizer", "segment_store", "retriever", "kv_monitor"}


def request(project, seed, **more):
    model = project.call("/v1/models")["data"][0]["id"]
    return {
        "model": model,
        "messages": lookup(orders_json(seed=seed)),
        "tools": TOOLS,
        "max_tokens": 4,
    } | more


def chat(project, seed):
    usage = project.call(CHAT, request(project, seed))["usage"]["agentmem"]
    # The retrieval models are missing where no model hub is in reach.
    assert (usage["tokens_after"] < usage["tokens_before"] / 5, {*usage["degraded"]} - {"models"}) == (
        True,
        set(),
    )


def leave_data(project, seed):
    """Returns a check that all of it is still there."""
    chat(project, seed)
    memory = project.call("/v1/memories", {"scope": "shop", "text": f"Parcels of {seed} leave at nine"})
    prompt = project.call("/v1/assemble", request(project, seed))["request"]

    def check():
        assert project.http("GET", f"/v1/refs/{reference(orders_json(seed=seed))[6:]}").text == orders_json(
            seed=seed
        )
        assert project.call(f"/v1/memories/{memory['id']}")["text"] == memory["text"]
        assert (
            project.call("/v1/assemble", request(project, seed))["request"]["messages"] == prompt["messages"]
        )

    return check


def test_the_first_run_warns_of_nothing_and_builds_two_images(project):
    assert "level=warning" not in project.first_run.stderr
    listed = project.compose("ps", "--format", "{{.Service}} {{.Image}} {{.Health}}", text=True).stdout
    services = {name: rest for name, *rest in map(str.split, listed.splitlines())}
    assert (len(services), {health for _, health in services.values()}) == (9, {"healthy"})
    assert {services[name][0] for name in OURS} == {f"{NAME}-core", f"{NAME}-retriever"}


def test_it_answers_over_rest_and_grpc_and_wants_its_key(project):
    chat(project, "first")
    asked = {
        "model": request(project, 0)["model"],
        "messages": [{"role": "user", "content": "Hi"}],
        "max_tokens": 4,
    }
    assert project.ask("grpc", project.ports["GATEWAY_GRPC_PORT"], asked, KEY)["choices"]
    assert project.http("GET", "/v1/usage", authorization="Bearer wrong").status == 401
    assert project.call("/v1/usage")["total"]["requests"] == 2


def test_one_trace_runs_through_every_service(project):
    trace = secrets.token_hex(16)
    parent, body = {"traceparent": f"00-{trace}-{secrets.token_hex(8)}-01"}, request(project, "traced")
    body["messages"].insert(0, {"role": "system", "content": "A head that is new."})
    assert project.http("POST", CHAT, body, **parent).headers["x-agentmem-trace-id"] == trace
    project.http("GET", "/v1/kv", **parent)

    def services():
        found = (
            json.loads(project.http("GET", f"/api/traces/{trace}", port="JAEGER_PORT").text).get("data") or ()
        )
        return {each["serviceName"].rpartition("-")[2] for one in found for each in one["processes"].values()}

    until(lambda: services() >= OURS)


def test_three_retrievers_share_the_work_and_one_may_die(project):
    project.up("--scale", "retriever=3")
    replicas = project.compose("ps", "--quiet", "retriever", text=True).stdout.split()
    program = "import urllib.request as r; print(r.urlopen('http://localhost:9464/metrics').read().decode())"

    def have_all_parsed():
        for _ in range(6):
            chat(project, secrets.token_hex(4))
        pages = (run("docker", "exec", each, "python3", "-c", program, text=True).stdout for each in replicas)
        return all(re.search(r'seconds_count\{stage="parse"\} [1-9]', page) for page in pages)

    assert len(replicas) == 3
    until(have_all_parsed, 600)
    run("docker", "kill", replicas[0])
    for seed in range(9):
        chat(project, seed)
    project.up("--scale", "retriever=1")


def test_two_engines_serve_and_one_may_die(project):
    engine = json.loads(project.compose("config", "--format=json").stdout)["services"]["vllm"]
    project.overlays = [{"second": engine}]
    project.variables["AGENTMEM_UPSTREAM"] = "http://vllm:8000/v1 http://second:8000/v1"
    project.up()

    def health():
        return {each["name"]: each["up"] for each in project.call("/v1/engines")["engines"]}

    assert health() == {"vllm:8000": True, "second:8000": True}
    project.compose("kill", "vllm")
    for seed in range(4):
        chat(project, f"on the second {seed}")
    assert health() == {"vllm:8000": False, "second:8000": True}
    project.overlays = []
    del project.variables["AGENTMEM_UPSTREAM"]
    project.up()


def test_nothing_is_lost_by_down_and_up_and_a_backup_restores_it_into_new_volumes(project):
    check = leave_data(project, "kept")
    key = {"authorization": f"Bearer {project.call('/v1/keys', {'owner': 'ada'})['key']}"}
    backup = project.compose("exec", "-T", "segment_store", "agentmem-kv", "export", "-").stdout
    project.compose("down")
    project.up()
    check()
    project.compose("down", "--volumes")
    project.up()
    assert project.http("GET", "/v1/usage", **key).status == 401
    project.compose("exec", "-T", "segment_store", "agentmem-kv", "import", "-", input=backup)
    assert project.http("GET", "/v1/usage", **key).status == 200
    check()


def test_with_no_model_hub_it_says_so_once_and_answers(project):
    project.compose("down", "--volumes")
    project.variables["HF_HUB_OFFLINE"] = "1"
    project.overlays = [{"vllm": {"environment": {"HF_HUB_OFFLINE": "0"}}}]
    project.up()
    until(lambda: "goes on without it" in project.compose("logs", "retriever", text=True).stdout, 300)
    chat(project, "offline")
    logs = project.compose("logs", *OURS, text=True).stdout
    assert (logs.count("retrieval goes on without it"), "Retrying" in logs, "Traceback" in logs) == (
        1,
        False,
        False,
    )
    project.overlays = []
    del project.variables["HF_HUB_OFFLINE"]


def test_the_last_release_s_volumes_are_upgraded(project):
    project.compose("down", "--volumes")
    project.checkout = project.release
    # Its retriever runs without PyTorch, which spares a long build and changes nothing that is stored.
    project.overlays = [{"retriever": {"build": {"target": "core"}, "image": f"{NAME}-released-retriever"}}]
    project.up("--build")
    check = leave_data(project, "old")
    project.checkout, project.overlays = ROOT, []
    project.up("--build")
    check()
    assert project.call("/v1/keys") == {"keys": []}
    project.compose("exec", "-T", "segment_store", "agentmem-kv", "verify")
