"""A deletion leaves no copy of the text, and takes nothing else along."""

import grpc
import pytest
import sqlalchemy as sa
import zstandard

from agentmem_kv.v1 import gateway_pb2, gateway_pb2_grpc
from agentmem_segment_store import schema
from tests.gateway.memory.conftest import KEYS, Member
from tests.samples import call, calls, lookup, orders_json, reference, result, says, step, steps, user
from tests.store.conftest import rows

RESULT = orders_json().replace("ORD-1217", "ORD-1217 for Zbigniew Wo\\u017anica")


@pytest.fixture
def ada(start, settings):
    stored = (
        {"database_url": settings.database_url}
        if settings.database_url
        else {"data_dir": str(settings.data_dir)}
    )
    return Member(start(api_keys=KEYS, context_budget=5000, **stored), "ada", "team")


def delete(member, path, key="root"):
    return member.agent.stack.client.request("DELETE", path, headers={"authorization": f"Bearer {key}"})


def stored(database):
    packed = (
        schema.nodes.c.rendering,
        schema.original_chunks.c.data,
        schema.request_details.c.content,
        schema.memories.c.body,
    )
    return b"".join(
        zstandard.decompress(data) for column in packed for (data,) in rows(database, sa.select(column))
    )


def test_replies_and_calls_that_quoted_an_original_go_with_it(ada, database):
    ada.chat([user("What is the mascot?")], says("The mascot is a puffin from Lisbon."))
    messages = lookup(RESULT, "Who placed ORD-1217?")
    messages += [ada.chat(messages, says("Zbigniew placed it.")), user("And the surname?")]
    messages += [
        ada.chat(messages, calls(call("save", "call00002", text="Woźnica"))),
        result("Saved", "call00002"),
    ]
    messages += [ada.chat(messages, says("Backups happen nightly.")), user("Thanks")]
    assert "Zbigniew" in ada.ask("Who placed it?")
    assert delete(ada, f"/v1/refs/{reference(RESULT)[6:]}").status == 204
    assert b"Zbigniew" not in stored(database)
    assert "Zbigniew" not in ada.ask("Who placed it?")
    kept = "\n".join(ada.listed())
    assert [word in kept for word in ("Zbigniew", "nica", "puffin", "nightly", "surname")] == [False] * 2 + [
        True
    ] * 3


@pytest.mark.parametrize("later_steps", [0, 60], ids=["in the prompt", "folded"])
def test_a_deleted_episode_s_message_is_not_kept_elsewhere(ada, database, later_steps):
    ada.save("The door code is on the blue card")
    messages = [user("Hello there"), says("Hi"), user("My door code is tangerine")]
    messages += [ada.chat(messages, says("Noted."), inject="true"), user("Now work"), *steps(later_steps)]
    ada.chat(messages)  # Without injection, this is another conversation with the same messages.
    (episode,) = (hit for hit in ada.search("tangerine") if "tangerine" in hit["text"])
    assert b"tangerine" in stored(database)
    ada.call("DELETE", f"/{episode['id']}")
    assert b"tangerine" not in stored(database)
    assert "user: Hello there" in ada.listed(limit=500)
    ada.chat([*messages, says("Done."), user("Go on")])
    assert "tangerine" not in str(ada.listed(limit=500))


def test_a_conversation_goes_with_its_episodes_and_what_only_it_reached(ada, database):
    shared, headers = orders_json(seed=5), ada.headers | {"x-agentmem-scope": "team"}
    messages = [*lookup(RESULT, "Find the marmalade"), *steps(40), calls(call("list_orders")), result(shared)]
    conversation = ada.agent.post(messages, says("Quince."), headers=headers).headers[
        "x-agentmem-conversation"
    ]
    ada.chat(lookup(shared, "Another task"))
    path = f"/v1/conversations/{conversation}"
    refused = [delete(ada, path, "bob"), delete(ada, path, "eve"), delete(ada, "/v1/conversations/abc")]
    assert [response.status for response in refused] == [403, 404, 400]
    assert [delete(ada, path).status, delete(ada, path).status] == [204, 404]
    left = stored(database)
    assert [word in left for word in (b"marmalade", b"Zbigniew", b"Quince", b"shop-7")] == [False] * 4
    client = ada.agent.stack.client
    assert client.request("GET", f"/v1/refs/{reference(shared)[6:]}", headers=ada.headers).status == 200
    assert [text[:9] for text in ada.listed()] == ["assistant", "tool list", "user: Ano"]

    # A client that goes on stores it anew, and never gets a reference to what is gone.
    ada.chat([*messages[:3], says("Quince."), user("Thanks")])
    assert client.request("GET", f"/v1/refs/{reference(RESULT)[6:]}", headers=ada.headers).status == 200
    with grpc.insecure_channel(f"127.0.0.1:{ada.agent.stack.grpc_port}") as channel:
        gateway_pb2_grpc.GatewayServiceStub(channel).DeleteConversation(
            gateway_pb2.DeleteConversationRequest(id=conversation[:16]),
            metadata=[("authorization", "Bearer root")],
        )
    assert b"marmalade" not in stored(database)


def test_nothing_of_a_conversation_is_orphaned(ada, database):
    """Neither a result that was stored and then shown whole, nor the rest of a fold that lost a segment."""
    messages = [*lookup(RESULT, "Find the marmalade"), *steps(600)]
    ada.agent.post(messages, headers=ada.headers)
    messages += [*steps(40, note=" More."), *step(999, paragraphs=20)]
    response = ada.agent.post(messages, headers=ada.headers)
    assert response.json()["usage"]["agentmem"]["results"][0]["reason"] == "a view would save too little"
    delete(ada, f"/v1/refs/{reference(RESULT)[6:]}")
    delete(ada, f"/v1/conversations/{response.headers['x-agentmem-conversation']}")
    assert stored(database) == b""


def test_deleting_an_imported_copy_leaves_the_conversation(ada, database):
    ada.chat([user("My door code is tangerine")])
    bob, exported = ada.beside("bob", "elsewhere"), ada.call("GET", "/export", scope="team")
    bob.call(
        "POST", "/import", {"memories": [memory | {"scope": bob.scope} for memory in exported["memories"]]}
    )
    (copy,) = bob.search("tangerine")
    bob.call("DELETE", f"/{copy['id']}")
    assert b'"content":"My door code is tangerine"' in stored(database)
