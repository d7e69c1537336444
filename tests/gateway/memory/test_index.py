"""A scope's index, which the retriever keeps in a file."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.gateway.memory.conftest import KEYS, Member
from tests.samples import prose
from tests.waiting import until

QUESTIONS = [("item7 kite", {}), ("magnet window", {"tags": ["t1"]}), ("zanzibar", {})]
SECRET_WORDS = (b"zanzibar", b"quokka", b"covert")


@pytest.fixture
def ada(start):
    member = Member(start(api_keys=KEYS), "ada", "large")
    many = [
        {"scope": "large", "text": f"Item{at} {prose(1, at)[:80]}", "tags": [f"t{at % 3}"]}
        for at in range(1200)
    ]
    secret = {"scope": "large", "text": "Zanzibar QuokkaPark", "tags": ["covert"]}
    member.call("POST", "/import", {"memories": [*many[:600], secret, *many[600:]]})
    return member


def folder(member):
    return member.agent.stack.data_dir / "memory-index"


def secrets_on_disk(member):
    try:
        content = b"".join(file.read_bytes() for file in folder(member).iterdir()).lower()
    except FileNotFoundError:  # A file is just being deleted.
        return SECRET_WORDS
    return tuple(word for word in SECRET_WORDS if word in content)


def answers(member):
    return [member.search(query, **more) for query, more in QUESTIONS]


def test_a_deletion_leaves_no_word_in_the_file_although_nobody_searches(ada):
    (found,) = ada.search("zanzibar")
    assert secrets_on_disk(ada) == SECRET_WORDS
    ada.call("DELETE", f"/{found['id']}")
    until(lambda: not secrets_on_disk(ada))
    eve = ada.beside("eve")
    eve.save("Zanzibar")
    assert eve.found("zanzibar") == ["Zanzibar"]
    assert ada.agent.stack.client.request("DELETE", "/v1/tenant", headers=eve.headers).status == 204
    until(lambda: not secrets_on_disk(ada) and len([*folder(ada).glob("*.sqlite")]) == 1)


def test_what_was_deleted_while_a_retriever_was_away_goes_when_it_is_back(ada, tmp_path):
    stack, (found,) = ada.agent.stack, ada.search("zanzibar")
    stack.stop()
    shutil.copytree(folder(ada), tmp_path / "old")
    stack.start()
    ada.call("DELETE", f"/{found['id']}")
    until(lambda: not secrets_on_disk(ada))
    stack.stop()
    shutil.rmtree(folder(ada))
    shutil.copytree(tmp_path / "old", folder(ada))
    assert secrets_on_disk(ada) == SECRET_WORDS
    stack.start()
    until(lambda: not secrets_on_disk(ada))


def test_a_damaged_or_unwritable_index_is_made_again_and_a_sound_one_is_only_opened(ada):
    stack, expected = ada.agent.stack, answers(ada)
    stack.stop()
    shutil.rmtree(folder(ada))
    folder(ada).write_text("A file stands in the folder's way")
    stack.start()
    assert answers(ada) == expected
    folder(ada).unlink()
    stack.restart()
    assert answers(ada) == expected
    stack.stop()
    for file in folder(ada).iterdir():
        content = file.read_bytes()
        file.write_bytes(content[:5000] + b"damaged!" * (len(content[5000:]) // 8))
    stack.start()
    assert answers(ada) == expected
    stack.stop()
    with closing(sqlite3.connect(stack.data_dir / "store.sqlite")) as store, store:
        store.execute("UPDATE memories SET body = x''")  # Only the index has the text now.
    stack.start()
    assert answers(ada) == expected


def test_a_process_that_ends_leaves_its_scopes_usable_to_the_last(tmp_path):
    """Otherwise a background thread finds a closed file, and deletes it as damaged."""
    program = f"""
import weakref
from agentmem_retriever.memory.scope import Scope
def use():
    with scope.held():
        print(len(scope.alive))
weakref.finalize(use, use)
scope = Scope("acme", "team", {str(tmp_path / "scope.sqlite")!r})
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "0\n"


def test_an_index_that_is_ahead_of_a_restored_store_starts_anew(ada, tmp_path):
    stack, store = ada.agent.stack, ada.agent.stack.data_dir / "store.sqlite"
    stack.stop()
    shutil.copy(store, tmp_path / "backup")
    stack.start()
    ada.save("The lost kite")
    assert ada.found("kite") == ["The lost kite"]
    stack.stop()
    shutil.copy(tmp_path / "backup", store)
    # The restored store goes on past the index's point before this retriever sees it.
    shutil.move(folder(ada), tmp_path / "index")
    stack.start()
    for colour in ("red", "blue"):
        ada.save(f"The {colour} kite")
    stack.stop()
    shutil.rmtree(folder(ada), ignore_errors=True)
    shutil.move(tmp_path / "index", folder(ada))
    stack.start()
    assert sorted(ada.found("kite")) == ["The blue kite", "The red kite"]


def test_a_file_that_another_retriever_left_in_the_folder_is_cleaned_too(ada, tmp_path):
    stack, (found,) = ada.agent.stack, ada.search("zanzibar")
    stack.stop()
    shutil.move(folder(ada), tmp_path / "other")
    stack.start()
    ada.beside(scope="another").search("anything")
    shutil.copytree(tmp_path / "other", folder(ada), dirs_exist_ok=True)
    ada.call("DELETE", f"/{found['id']}")
    until(lambda: not secrets_on_disk(ada))
