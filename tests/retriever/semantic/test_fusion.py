"""How meaning joins words. The cosines are given, so no model runs."""

import json

import numpy as np
import pytest

from agentmem_retriever.originals.original import Original
from agentmem_retriever.search.query import Query
from agentmem_retriever.semantic.fusion import with_dense
from agentmem_retriever.semantic.passages import cut_passages
from tests.samples import prose


def ranked(text, question, near):
    """The relevant units' texts, the best first, if only passages with the word `near` are near."""
    original = Original("t", "d", text)
    passages = cut_passages(original)
    similarity = np.array([0.5 * (near in each) for each in passages.texts])
    assert similarity.any()
    ranking = with_dense(original, original.rank(Query(question)), similarity, passages.of_unit, "blend")
    order = np.argsort(-ranking.score, kind="stable")
    return [original.units[at].text for at in order if ranking.relevant[at]]


@pytest.mark.parametrize("name", ["10.244.3.16", "v2.52.0", "7578697f94", "pod-ab-7"])
def test_a_line_with_the_very_id_goes_before_lines_that_are_only_near(name):
    lines = [f"{number} {'crashed' if number % 10 == 0 else 'ok'}" for number in range(300)]
    lines.insert(150, wanted := f"{name} ok")
    assert ranked("\n".join(lines), f"Does anything explain why {name} looks broken?", "crashed")[0] == wanted


def test_a_name_that_ends_in_a_version_keeps_its_meaning_and_a_hash_has_none():
    text = "\n".join(["install libssl3", "remove libheif1.2", "built 7578697f94", "sent a1b2c3"] * 3)
    assert cut_passages(Original("t", "d", text)).texts == [
        "install libssl",
        "remove libheif",
        "built",
        "sent",
    ]


def as_stanzas(records):
    return "\n\n".join("\n".join(f"{key}: {value}" for key, value in each.items()) for each in records)


@pytest.mark.parametrize("written", [as_stanzas, lambda records: json.dumps(records, indent=2)])
def test_a_record_that_is_described_by_one_field_brings_its_others(written):
    records = [
        {"Name": f"p{at}", "Keeper": f"k{at}k", "About": prose(1, at)[:150], "More": prose(1, -at)[:300]}
        for at in range(30)
    ]
    records[17]["About"] = "An arbitrary precision calculator for the shell"
    found = ranked(written(records), "Who tends that math program?", "calculator")
    assert [at for at in range(30) if f"k{at}k" in "".join(found)] == [17]
