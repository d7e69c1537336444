"""A store of each format version opens, whole, and its conversations go on with the same bytes."""

import gzip
import json
import re
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from agentmem_kv.internal.v1.access_pb2 import Tallies, UsageQuery
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.internal.v1.segment_store_pb2 import ListRequestsRequest
from agentmem_segment_store import migrations, opening
from agentmem_segment_store.access import usage
from agentmem_segment_store.request_log import RequestLog
from tests.samples import reference
from tests.store.formats.make import KEY, SETTINGS
from tests.store.test_transfer import command

FORMATS = Path(__file__).with_name("formats")
VERSIONS = sorted(each.name[1:5] for each in Path(migrations.__file__).with_name("versions").glob("v*.py"))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_store_of_each_version_opens_whole(start, settings, version):
    stored, expected = (
        gzip.decompress((FORMATS / f"{version}.{kind}.gz").read_bytes()) for kind in ("sqlite", "json")
    )
    if settings.database_url:
        assert command(settings, "import", "-", content=stored).returncode == 0
    else:
        settings.data_dir.mkdir()
        (settings.data_dir / "store.sqlite").write_bytes(stored)
        assert command(settings, "export", "-").returncode == 0  # A backup, made before the upgrade.
    client, expected = (
        start(**SETTINGS | settings.model_dump(mode="json", exclude_unset=True)).stack.client,
        json.loads(expected),
    )
    counted = command(settings, "verify").stderr
    text = expected["original"]
    assert client.request("GET", f"/v1/refs/{reference(text)[6:]}", headers=KEY).content == text.encode(
        "utf-8", "surrogatepass"
    )
    for case in expected["cases"]:
        assembled = client.request("POST", "/v1/assemble", case["request"], KEY).json()
        assert json.dumps(assembled["request"]["messages"]) == json.dumps(case["prompt"])
    memories = expected.get("memories", [])
    assert client.request("GET", "/v1/memories/export?scope=shop", headers=KEY).json() == {
        "memories": memories
    }
    found = client.request("POST", "/v1/memories/search", {"scope": "shop", "query": "parcel"}, KEY).json()
    assert [each["id"] for each in found["results"]] == [
        each["id"] for each in memories if not each["superseded_by"]
    ]
    for path, answer in expected.get("answers", {}).items():
        for loadout in answer.get("loadouts", ()):  # Earlier formats had no such limit.
            loadout.setdefault("open_requests", 0)
        assert client.request("GET", path, headers=KEY).json() == answer
    # Nothing had to be rendered anew.
    assert re.fullmatch(rb"Checked \d+ originals and \d+ nodes.\n", counted)
    assert command(settings, "verify").stderr == counted


def test_a_logged_request_keeps_its_status_and_conversation(settings):
    with closing(opening._connect(settings, False)) as database:
        opening.migrate(database, "0004")
        with database.write("a") as connection:
            logged = sa.Table("requests", sa.MetaData(), autoload_with=connection)
            shared = {
                "tenant": "a",
                "started_ms": 1,
                "duration_ms": 1,
                "engine_ms": 1,
                "conversation_id": b"c",
            }
            rows = [
                shared | {"id": id_, "summary_json": f'{{"status":{id_},"x":1}}'} for id_ in ("200", "502")
            ]
            connection.execute(logged.insert(), rows)
        opening.migrate(database)
        listed = RequestLog(database).list(ListRequestsRequest(tenant="a", limit=9)).requests
    assert [(each.id, each.status, each.run_id) for each in listed] == [
        ("502", 502, b"c"),
        ("200", 200, b"c"),
    ]


def test_what_an_owner_has_spent_today_outlasts_the_upgrade(settings):
    with closing(opening._connect(settings, False)) as database:
        opening.migrate(database, "0008")
        with database.write("a") as connection:
            spendings = sa.Table("spendings", sa.MetaData(), autoload_with=connection)
            row = {"tenant": "a", "owner": b"ada", "gateway": "old", "day": 7, "tokens": 900}
            connection.execute(spendings.insert(), [row])
        opening.migrate(database)
        (spent,) = usage.tally(database, Actor(), Tallies(gateway="new", today=7)).spendings
        assert (spent.owner, spent.tokens) == ("ada", 900)
        assert not usage.summed(database, Actor(tenant="a", admin=True), UsageQuery(last_day=7)).owners
