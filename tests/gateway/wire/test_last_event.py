"""A stream's last event waits while its response is stored, and a keep-alive may be due just then."""

from agentmem_gateway.wire.reply import Report
from agentmem_gateway.wire.responses.reply import StreamRelay


def test_no_numbered_keep_alive_overtakes_the_last_event():
    relay = StreamRelay({}, "recall")
    relay.start_round()
    events = [*relay.keep_alive()]
    relay.add({"type": "response.completed", "response": {"status": "completed", "output": []}})
    events += relay.keep_alive()
    *rest, last = relay.finish(relay.end_round(), Report([], 0, 0, 0, [], False, [], 0))
    events += [*rest, *relay.keep_alive(), last]
    assert last["type"] == "response.completed"
    assert [event["sequence_number"] for event in events] == [0, 1, 2, 3]
