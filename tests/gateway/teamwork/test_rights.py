"""What a plain key may do to the work of others."""


def test_only_its_owner_changes_an_action_and_only_its_holder_ends_a_claim(ada):
    bob, root, path = ada.using("bob"), ada.using("root"), f"actions/{ada.add('Ship')}"
    for method, fields in (("PATCH", {"title": "x"}), ("PATCH", {"status": "cancelled"}), ("DELETE", {})):
        assert bob.request(method, path, **fields).status == 403
    for reopener in (bob, root):
        bob.claim()
        assert ada.request("PATCH", path, status="ready").status == 403
        assert reopener.call("PATCH", path, status="ready")["status"] == "ready"


def test_only_an_admin_takes_a_person_s_checkpoint_away(ada):
    path = f"actions/{ada.add('Approve', checkpoint='person')}"
    assert [ada.request("PATCH", path, status="cancelled").status, ada.request("DELETE", path).status] == [
        403
    ] * 2
    ada.using("root").call("DELETE", path)


def test_a_routine_is_its_owner_s_and_its_checkpoint_cannot_be_stood_in_for(ada):
    steps = [{"key": "ok", "title": "Approve", "checkpoint": "person"}]
    ada.using("root").call("PUT", "routines/release", actions=steps)
    assert ada.request("PUT", "routines/release", actions=[{"key": "ok", "title": "x"}]).status == 403
    assert ada.request("DELETE", "routines/release").status == 403
    ada.add("Mine", key="v1:ok")
    assert [ada.request("POST", "routines/release/run", key=key).status for key in ("v1", "v2")] == [409, 200]
