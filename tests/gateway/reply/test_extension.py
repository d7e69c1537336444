"""A feature of the test's own, in a pipeline in this process. The back-end services are down."""

from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.window import Answer, Offer
from tests.samples import calls, recall, says, user


class Weather(Extension):
    def __init__(self):
        self.heard = []

    def add_to_head(self, caller, additions):
        return additions.plus("It is spring.", 'Give the ref "weather" for a forecast.')

    async def offer(self, caller, window, degraded):
        return Offer("weather", "today", Answer("Sun today"))

    async def on_request(self, caller, window):
        self.heard.append(window.conversation.sent[-1].text)

    async def answer_recall(self, caller, window, arguments, budget_tokens, degraded):
        return Answer("Rain tomorrow") if arguments.ref == "weather" else None

    async def on_reply(self, caller, conversation, delivery, hidden):
        self.heard.append(delivery.choice.message.text)


def test_a_feature_joins_a_request_through_its_hooks(in_process):
    weather, replies = Weather(), [calls(recall(ref="weather", query="tomorrow")), says("Take a coat.")]
    assert in_process.chat([user("What to wear?")], *replies, extensions=[weather]) == says("Take a coat.")
    texts = [message["content"] for message in in_process.prompt["messages"] if message["content"]]
    assert texts == ["It is spring.", "What to wear?", "Sun today", "Rain tomorrow"]
    assert "for a forecast" in str(in_process.prompt["tools"])
    assert weather.heard == ["What to wear?", "Take a coat."]
