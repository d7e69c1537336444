"""Export, import and verify, through the command."""

import subprocess

import pytest
import sqlalchemy as sa

from agentmem_bench.stack import environment
from agentmem_segment_store import originals, schema
from agentmem_segment_store.opening import open_store
from tests.samples import calls, lookup, orders_json, recall, reference, says, user
from tests.store.conftest import change, rows
from tests.test_command import COMMAND

TEXT = orders_json() + "\ud83c\0"


def command(settings, *arguments, content=None):
    given = settings if isinstance(settings, dict) else settings.model_dump(mode="json", exclude_unset=True)
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], input=content, capture_output=True, env=environment(given)
    )


def test_a_conversation_goes_on_with_the_same_bytes_after_a_move(start, settings, tmp_path):
    old, messages = start(), lookup(TEXT)
    messages += [
        old.chat(messages, calls(recall(ref=reference(TEXT), grep="ORD-1001")), says("Found")),
        user("Thanks"),
    ]
    old.chat(messages)
    before = old.seen
    assert command(old.stack.settings, "export", file := tmp_path / "backup").returncode == 0
    assert file.stat().st_mode & 0o077 == 0
    with open_store(settings) as database:  # It has the original already, cut into other chunks.
        originals.put(database, "default", (bytes([each]) for each in b"other"))
        data = TEXT.encode("utf-8", "surrogatepass")
        originals.put(database, "default", [data[:9], data[9:]])
    for _ in range(2):
        assert command(settings, "import", file).stderr.startswith(b"Imported 1 originals")
    # And back again, through pipes.
    back = {"data_dir": str(tmp_path / "back")}
    assert command(back, "import", "-", content=command(settings, "export", "-").stdout).returncode == 0
    for place in (settings.model_dump(mode="json", exclude_unset=True), back):
        new = start(**place)
        new.chat(messages, user=old.defaults["user"])
        assert new.seen == before
        assert new.stack.client.request("GET", f"/v1/refs/{reference(TEXT)[6:]}").content == data
        assert command(place, "verify").stderr.startswith(b"Checked 2 originals")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: b"text" * 999,
        lambda data: data.replace(b"needle", b"nodule"),
    ],
    ids=["cut short", "empty", "another file", "changed"],
)
def test_a_bad_file_is_refused_and_changes_nothing(settings, database, tmp_path, spoil):
    originals.put(database, "a", [b"a needle"])
    exported = command(settings, "export", "-").stdout
    change(database, schema.originals.delete())
    done = command(settings, "import", "-", content=spoil(exported))
    assert (done.returncode, done.stderr.partition(b",")[0]) == (1, b"Error: Nothing was imported")
    assert rows(database, sa.select(schema.originals)) == []


def test_damage_and_a_wrong_folder_are_named(settings, database, tmp_path):
    stored = originals.put(database, "a", [b"a needle"])
    change(database, schema.original_chunks.update().values(data=b"noise"))
    done = command(settings, "verify")
    assert (done.returncode, stored.prefix.encode() in done.stderr) == (1, True)
    assert (
        b"There is no store"
        in command({"data_dir": str(tmp_path / "typo")}, "export", tmp_path / "out").stderr
    )
    assert not (tmp_path / "typo").exists()
