"""Counting by known words gives what real tokenizers count."""

import random

import pytest

from agentmem_kv.tokens import load_tokenizer
from tests.samples import dialogue, orders_json

pytestmark = pytest.mark.real

PIECES = [
    " ",
    " ",
    "\n",
    "\t",
    "\r",
    "a",
    "'s",
    "1",
    ".",
    "é",
    "语",
    "\u00a0",
    "\x1c",
    "<|im_start|>",
    "\ud800",
]


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B"])
def test_a_count_is_the_number_of_ids(name):
    counter, rng = load_tokenizer(name), random.Random(0)
    texts = [
        dialogue(),
        orders_json(),
        *("".join(rng.choices(PIECES, k=rng.randrange(12))) for _ in range(5000)),
    ]
    for _ in range(2):  # The second time, the words are known.
        assert counter.count_each(texts) == [len(counter.ids(text)) for text in texts]
