"""Lexical search finds a line however the question spells it."""

import pytest

from agentmem_retriever.originals.original import Original
from agentmem_retriever.search.query import Query


@pytest.mark.parametrize(
    ("question", "wanted", "decoys"),
    [
        ("the max retry count", "maxRetryCount = 4", ["maxIdle = 4", "retry_delay = 1"]),
        ("maxRetryCount", "max_retry_count = 4", ["count of max retry", "max = 1"]),
        ("is it on github", "hosted on GitHub", ["hosted on GitLab", "a hub"]),
        ("open src/net/io.py", "src/net/io.py", ["src/io/net.py", "net/src/io.py"]),
        ("request req-2a", "req-2a done", ["req-2 a", "req-2ab done"]),
        ("what needs 2.28.0", "since v2.28.0", ["since v2.2.8", "since 28"]),
        ("on 5 March 2024", "2024-03-05T10:00:00 x", ["2024-05-03T10:00:00 x", "2024-03-15T05:00:00 x"]),
        ("on 2024-03-05", "March 5th, 2024 x", ["May 3rd, 2024 x", "March 15th, 2024 x"]),
        ("on March 5, 2024", "05.03.2024 x", ["03.05.2024 x", "15.03.2024 x"]),
        (
            "at six in the evening on 21 August",
            "2010-08-21T18:00:00",
            ["2010-08-21T06:00:00", "2010-08-22T18:00:00"],
        ),
        ("at 12:00:08 on 8 September 2025", "t=1757332808123", ["t=1757332809123", "t=1757332823000"]),
        ("on New Year’s Day 2015", "2015-01-01 x", ["2015-04-01 x", "2014-12-31 x"]),
        ("at noon on Christmas Day", "2010-12-25T12:00:00", ["2010-12-24T12:00:00", "2010-12-25T13:00:00"]),
        ("on Chrıstmas Eve", "2010-12-24 x", ["2010-12-25 x", "2010-11-24 x"]),
        ("her plan for Halloween", "a Halloween party", ["a party", "a wedding"]),
        ("the price 137.1759796142578", "137.1759796142578", ["137", "137.5"]),
        ("who paid 1234567", "paid 1,234,567", ["paid 1,234", "paid 567"]),
        ("who paid 1,250", "paid 1250", ["paid 250", "paid 1"]),
        ("what was bought", "she buys paint", ["she sells paint", "she boasts"]),
        ("price of yoghurt", "yogurt 3", ["yoga 3", "youth 3"]),
        ("the delimiter test", "test_spacedelimiter", ["test_space", "test_limit"]),
        ("数据库连接", "无法建立数据库连接", ["数据接口", "连续的库存"]),
        ("the last checkout", "checkout 9", ["checkout 1", "checkout 2"]),
    ],
)
def test_the_wanted_line_ranks_first(question, wanted, decoys):
    lines = [each for line in [*decoys, wanted] for each in ["-"] * 6 + [line]]
    original = Original("t", "d", "\n\n".join(lines))
    ranking = original.rank(Query(question))
    scores = {unit.text: score for unit, score in zip(original.document.units, ranking.score, strict=True)}
    assert scores[wanted] > max(scores[each] for each in decoys)
