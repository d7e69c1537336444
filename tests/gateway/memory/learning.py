"""A scripted model for consolidation."""

import json

from tests.samples import says


def claim(quote, subject, relation, value, several=False, sure=True):
    return {
        "quote": quote,
        "subject": subject,
        "relation": relation,
        "value": value,
        "several": several,
        "sure": sure,
    }


def lives_in(city, **options):
    return claim(f"I live in {city}", "user", "lives in", city, **options)


def answer(*claims, **rest):
    return says(json.dumps({"facts": claims} | rest))


def consolidate(member, *replies, **options):
    engine = member.agent.engine
    engine.received.clear()
    engine.replies.clear()
    engine.replies.extend(replies)
    return member.call("POST", "/consolidate", {"scope": member.scope} | options)


def texts(report):
    return sorted(memory["text"] for memory in report["memories"])
