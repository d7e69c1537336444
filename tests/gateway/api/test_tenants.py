"""Keys, salts, web origins, the internal token and TLS."""

import json
import re
import sqlite3
import ssl
import subprocess
import urllib.request
from contextlib import ExitStack, closing

import grpc
import pytest

from agentmem_bench.scripted import Raw
from agentmem_bench.stack import environment, free_port
from agentmem_kv.errors import Unavailable
from agentmem_kv.http_client import Client
from agentmem_kv.v1 import chat_pb2, gateway_pb2, gateway_pb2_grpc
from tests.certificates import self_signed
from tests.samples import TOOLS, lookup, orders, orders_json, reference, says, user
from tests.test_command import COMMAND, run
from tests.waiting import until

KEYS = "secret-of-acme:acme::admin,secret-of-rival:rival::admin"
ACME, RIVAL = ({"authorization": f"Bearer secret-of-{name}"} for name in ("acme", "rival"))
# As docs/api.md lists them.
OTHER_ROUTES = ("completions", "embeddings", "responses", "messages", "messages/count_tokens")


def test_every_route_and_mode_has_the_tenant_s_salt_and_not_its_key(start, engine):
    agent = start(api_keys=KEYS, upstream_api_key="engine-key", log_level="debug")

    def salts(key, own):
        engine.received.clear()
        body = {"messages": [user("Hi")], "input": "Hi", "n": 1, "big": 2**70} | (
            {"cache_salt": own} if own else {}
        )
        for path, mode in [
            *(("/v1/chat/completions", each) for each in ("auto", "always", "canonical", "off")),
            *((f"/v1/{route}", "auto") for route in OTHER_ROUTES),
        ]:
            headers = key | {
                "x-agentmem-mode": mode,
                "x-caller": key["authorization"],
                "x-api-key": "secret-of",
            }
            assert agent.stack.client.request("POST", path, body, headers).status == 200
        with grpc.insecure_channel(f"127.0.0.1:{agent.stack.grpc_port}") as channel:
            stub, metadata = gateway_pb2_grpc.GatewayServiceStub(channel), tuple(key.items())
            for route in OTHER_ROUTES:
                request = gateway_pb2.ForwardRequest(path=f"/v1/{route}", body_json=json.dumps(body))
                list(stub.Forward(request, metadata=metadata))
            chat = chat_pb2.ChatRequest(extra_json=json.dumps(body))
            stub.ChatCompletion(gateway_pb2.ChatCompletionRequest(request=chat), metadata=metadata)
        assert len(engine.received) == 15
        assert all(
            (each.headers["authorization"], each.body["big"]) == ("Bearer engine-key", 2**70)
            for each in engine.received
        )
        assert "secret-of" not in str(engine.received)
        (salt,) = {each.body["cache_salt"] for each in engine.received}
        return salt

    found = [salts(key, own) for key in (ACME, RIVAL) for own in ("", "mine/\ud83c")]
    assert len({*found, salts(RIVAL, found[0])}) == 5
    assert all(re.fullmatch(r"[0-9a-f]{64}", each) for each in found)
    assert "secret-of" not in agent.stack.log
    agent.stack.restart()
    assert salts(ACME, "") == found[0]


@pytest.mark.parametrize(("keys", "statuses"), [("", [200, 200]), (KEYS, [422, 422])])
def test_an_engine_without_salts_is_served_only_for_a_single_tenant(start, keys, statuses):
    def picky(request):
        refusal = b"""{"detail": "Unexpected fields in the request: {'cache_salt'}"}"""
        return Raw(422, [refusal]) if "cache_salt" in request else says("Hello")

    agent = start(api_keys=keys)
    assert [agent.post([user("Hi")], picky, picky, headers=ACME).status for _ in statuses] == statuses
    assert len(agent.prompts) == 1


def test_a_refusal_that_only_quotes_the_request_leaves_the_salt_on(agent):
    def quoting(request):
        return Raw(400, [json.dumps({"error": {"message": f"Invalid input: {request}"}}).encode()])

    assert agent.post([user("Why 'unexpected token'?")], quoting, quoting).status == 400
    agent.chat([user("Hi")])
    assert agent.prompts[0]["cache_salt"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://pages.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"host": "rebound.example:8080", "origin": "http://rebound.example:8080"}, 403),
        ({"host": "localhost:8080", "origin": "http://localhost:8080"}, 200),
        ({"host": "gateway:8080"}, 200),
    ],
)
def test_without_keys_other_web_origins_are_refused(agent, headers, status):
    assert agent.post([user("Hi")], headers=headers).status == status
    assert len(agent.prompts) == (status == 200)
    assert agent.stack.client.request("GET", "/ui/api/overview", headers=headers).status == status


@pytest.mark.parametrize(
    "variables", [{"AGENTMEM_HOST": "0.0.0.0"}, {"AGENTMEM_PUBLISHED_HOST": "192.0.2.1"}]
)
def test_without_keys_it_listens_beyond_loopback_only_when_told(start, tmp_path, variables):
    done = run("serve", "--data-dir", str(tmp_path), "--profile", "fast", **variables)
    assert (done.returncode, "AGENTMEM_ALLOW_ANONYMOUS" in done.stderr) == (1, True)
    assert (
        start(published_host="192.0.2.1", allow_anonymous=True)
        .post([user("Hi")], headers={"host": "a.example"})
        .status
        == 200
    )


def test_deleting_a_tenant_leaves_nothing_of_it_and_all_of_the_others(start):
    agent, texts = start(api_keys=KEYS), {"acme": orders_json(seed=61), "rival": orders_json(seed=62)}
    for key, text in zip((ACME, RIVAL), texts.values(), strict=True):
        agent.post(
            [{"role": "system", "content": "Rules"}, *lookup(text)],
            says(orders(seed=61)[0]["tracking"]),
            headers=key,
        )
    client = agent.stack.client
    assert client.request("DELETE", "/v1/tenant", headers=ACME).status == 204
    assert client.request("GET", f"/v1/refs/{reference(texts['acme'])[6:]}", headers=ACME).status == 404
    assert client.request("GET", f"/v1/refs/{reference(texts['rival'])[6:]}", headers=RIVAL).status == 200
    assert [
        len(client.request("GET", "/ui/api/overview", headers=each).json()["requests"])
        for each in (ACME, RIVAL)
    ] == [0, 1]
    with closing(sqlite3.connect(agent.stack.data_dir / "store.sqlite")) as connection:
        tables = [
            name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        holding = {
            name for name in tables if "acme" in str(connection.execute(f"SELECT * FROM {name}").fetchall())
        }
    assert holding == {"erasures"}


def test_services_check_the_token_and_speak_tls(engine, tmp_path):
    certificate, key = self_signed(tmp_path)
    settings = {
        f"{name}_address": f"localhost:{free_port()}"
        for name in ("canonicalizer", "segment_store", "retriever", "kv_monitor")
    }
    settings |= {
        "tls_cert": str(certificate),
        "tls_key": str(key),
        "tls_ca": str(certificate),
        "internal_token": "right",
    }
    settings |= {
        "upstream": engine.url,
        "data_dir": str(tmp_path),
        "profile": "fast",
        "http_port": free_port(),
        "grpc_port": free_port(),
    }
    tokens = {"canonicalizer": "wrong", "segment_store": "right", "retriever": "right", "gateway": "right"}
    with ExitStack() as stack:
        for name, token in tokens.items():
            variables = environment(settings | {"internal_token": token})
            stack.callback(
                stack.enter_context(subprocess.Popen([*COMMAND, "service", name], env=variables)).terminate
            )
            until(
                lambda name=name, variables=variables: (
                    not subprocess.run([*COMMAND, "health", name], env=variables).returncode
                )
            )
        request = urllib.request.Request(
            f"https://localhost:{settings['http_port']}/v1/assemble",
            json.dumps({"messages": lookup(orders_json()), "tools": TOOLS}).encode(),
        )
        with urllib.request.urlopen(
            request, context=ssl.create_default_context(cafile=certificate)
        ) as response:
            assembled = json.load(response)
        assert assembled["degraded"] == ["canonicalizer"]
        assert "JSON, 300 records" in assembled["request"]["messages"][-1]["content"]
        with grpc.secure_channel(
            f"localhost:{settings['grpc_port']}", grpc.ssl_channel_credentials(certificate.read_bytes())
        ) as channel:
            assert (
                gateway_pb2_grpc.GatewayServiceStub(channel)
                .ListModels(gateway_pb2.ListModelsRequest())
                .models
            )
        with (
            closing(Client(f"http://localhost:{settings['http_port']}")) as plain,
            pytest.raises(Unavailable, match="onnect"),
        ):
            plain.request("GET", "/health")
    assert "must be set together" in run("serve", AGENTMEM_TLS_CERT=str(certificate)).stderr
