"""Stored keys, usage and limits."""

import csv
import json
import time
from datetime import UTC, datetime, timedelta

import grpc
import pytest

from agentmem_bench.scripted import Raw
from agentmem_bench.stack import Stack
from agentmem_kv.v1 import access_pb2 as pb
from agentmem_kv.v1.access_pb2_grpc import AccessServiceStub
from tests.crowding import Gated
from tests.gateway.access.first_day import ROOT_KEY, ask, call, play
from tests.test_command import run
from tests.waiting import until


def test_an_admin_s_first_day():
    with Gated() as engine, Stack(engine.url, profile="fast", api_keys=ROOT_KEY) as stack:
        made = play(engine, [stack.url], lambda: [stack.restart() or stack.url])
        stack.stop()
        kept = (
            b"".join(path.read_bytes() for path in stack.data_dir.glob("store.sqlite*")) + stack.log.encode()
        )
        assert made[0]["id"].encode() in kept
        assert not any(each["key"][5:].encode() in kept for each in made)


@pytest.fixture(scope="module")
def team():
    keys = f"{ROOT_KEY},rival:globex:boss:admin"
    with Gated() as engine, Stack(engine.url, profile="fast", api_keys=keys) as stack:
        stack.engine = engine
        yield stack
        assert "Traceback" not in stack.log


def make(stack, key="root", **fields):
    return call(stack.url, key, "POST", "/v1/keys", fields)


def usage_of(stack, key, query=""):
    return call(stack.url, key, "GET", f"/v1/usage?{query}")


def test_only_an_admin_of_the_tenant_reaches_its_keys_and_usage(team):
    ada = make(team, owner="ada").json()
    assert ask(team.url, ada["key"]).status == 200
    for method, path in (("POST", "/v1/keys"), ("GET", "/v1/keys"), ("DELETE", f"/v1/keys/{ada['id']}")):
        assert call(team.url, ada["key"], method, path).status == 403
    assert call(team.url, "rival", "DELETE", f"/v1/keys/{ada['id']}").status == 404
    assert call(team.url, "rival", "GET", "/v1/keys").json() == {"keys": []}
    assert usage_of(team, "rival").json()["owners"] == []
    assert ada["key"] not in call(team.url, "root", "DELETE", f"/v1/keys/{ada['key']}").content.decode()


def test_a_key_expires(team):
    key = make(team, owner="brief", expires_at=time.time() + 1.5).json()["key"]
    assert usage_of(team, key).status == 200
    refused = until(lambda: (answer := usage_of(team, key)).status == 401 and answer)
    assert "expired at" in refused.json()["error"]["message"]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("2999-01-02", "2999-01-02T23:59:59.999Z"),
        (" 2999-01-02 03:04 ", "2999-01-02T03:04:00Z"),
        ("2999-01-02t03:04:05+01:00", "2999-01-02T02:04:05Z"),
        (32_000_000_000, "2984-01-15T08:53:20Z"),
        (None, None),
    ],
)
def test_an_expiry_is_read_however_it_is_spelled(team, given, stored):
    assert make(team, owner="ada", expires_at=given).json().get("expires_at") == stored


@pytest.mark.parametrize(
    "wrong",
    [
        {"owner": ""},
        {"owner": "ada\n"},
        {"owner": "x" * 1000},
        {"admin": "yes"},
        {"tenant": "globex"},
        *(
            {"expires_at": each}
            for each in ("soon", "2001-01-01", 1e30, "9999y", "9999-12-31T23:59-23:00", 0)
        ),
    ],
    ids=str,
)
def test_a_wrong_key_is_refused_by_its_field(team, wrong):
    refused = make(team, **{"owner": "ada"} | wrong)
    assert (refused.status, refused.json()["error"]["param"]) == (400, *wrong)


def test_the_usage_has_a_span_of_whole_days_and_an_export_that_stays_text(team):
    key, today = make(team, owner="=1+1").json()["key"], datetime.now(UTC).date()
    ask(team.url, key)
    spans = {
        f"since={today}&until={today}": 1,
        f"until={today - timedelta(1)}": 0,
        f"since={today + timedelta(1)}": 0,
    }
    assert {span: usage_of(team, key, span).json()["total"]["requests"] for span in spans} == spans
    assert [usage_of(team, key, span).status for span in ("since=never", "since=1d&until=2d")] == [400, 400]
    (row,) = csv.DictReader(run("usage", "--csv", "--url", team.url, "--key", key).stdout.splitlines())
    assert [row[name] for name in ("day", "owner", "model", "requests")] == [
        str(today),
        "'=1+1",
        "scripted",
        "1",
    ]


def test_a_request_that_passes_through_counts_as_its_answer_says_and_a_refused_one_does_not(team):
    key = make(team, owner="plain").json()["key"]
    usage = {"prompt_tokens": 1234, "completion_tokens": 56, "prompt_tokens_details": {"cached_tokens": 1200}}
    answer = json.dumps({"choices": [{"text": '"prompt_tokens": 99999'}], "usage": usage}).encode()
    team.engine.replies.extend(
        [Raw(200, [bytes([each]) for each in answer], "text/plain"), Raw(400, [b"{}"])]
    )
    assert call(team.url, key, "POST", "/v1/completions", {"model": "base", "prompt": "Hi"}).status == 200
    assert ask(team.url, key).status == 400
    (row,) = usage_of(team, key).json()["days"]
    names = ("model", "requests", "prompt_tokens", "cached_tokens", "completion_tokens")
    assert [row[name] for name in names] == ["base", 1, 1234, 1200, 56]


def test_the_command_and_grpc_manage_keys_too(team):
    def keys(*arguments):
        return run("keys", *arguments, "--url", team.url, "--key", "root")

    key = keys("add", "[red]cy", "--admin", "--expires-at", "90d").stdout.strip()
    ask(team.url, key)
    assert "[red]cy" in run("usage", "--url", team.url, "--key", key).stdout
    with grpc.insecure_channel(f"127.0.0.1:{team.grpc_port}") as channel:
        stub, metadata = AccessServiceStub(channel), [("authorization", f"Bearer {key}")]
        made = stub.CreateKey(pb.CreateKeyRequest(owner="dee"), metadata=metadata).made
        assert f"{made.id}  dee" in keys("list").stdout
        stub.RevokeKey(pb.RevokeKeyRequest(id=made.id), metadata=metadata)
        (own,) = [each for each in stub.ListKeys(pb.ListKeysRequest(), metadata=metadata).keys if each.admin]
    assert keys("revoke", own.id).returncode == 0
    assert "has been revoked" in run("usage", "--url", team.url, "--key", key).stderr


def test_the_first_key_does_not_lock_its_maker_out_and_the_last_one_s_end_does_not_open_the_gateway(start):
    stack = start().stack
    for locking in ({"owner": "ada"}, {"admin": True, "expires_at": "1d"}):
        assert b"lock you out" in make(stack, "", **locking).content
    first = make(stack, "", admin=True).json()
    assert [call(stack.url, key, "GET", "/v1/keys").status for key in ("none", first["key"])] == [401, 200]
    assert call(stack.url, first["key"], "DELETE", "/v1/tenant").status == 204
    assert call(stack.url, first["key"], "DELETE", f"/v1/keys/{first['id']}").status == 204
    stack.settings["published_host"] = "0.0.0.0"
    stack.restart()
    assert [stack.client.request("GET", "/v1/keys").status, ask(stack.url, first["key"]).status] == [401, 401]


def test_a_second_tenant_gets_a_salt_although_the_first_goes_without(start, engine, tmp_path):
    other = start(api_keys="boss:globex:boss:admin").stack
    key = make(other, "boss", owner="eve").json()["key"]
    assert run("export", str(tmp_path / "globex"), "--data-dir", str(other.data_dir)).returncode == 0
    stack = start(api_keys=ROOT_KEY).stack
    engine.replies.append(Raw(400, [b'{"error": {"message": "Unknown member cache_salt"}}']))
    assert (ask(stack.url, "root").status, "cache_salt" in engine.received[-1].body) == (200, False)
    assert run("import", str(tmp_path / "globex"), "--data-dir", str(stack.data_dir)).returncode == 0
    assert (ask(stack.url, key).status, "cache_salt" in engine.received[-1].body) == (200, True)
