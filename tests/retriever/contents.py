"""One long result in each format."""

import json

from tests.samples import WORDS, orders, prose

ORDERS = orders()
WANTED = ORDERS[217]
ASKED = "What is the tracking code of ORD-1217?"
CSV = "\n".join([",".join(WANTED), *(",".join(map(str, each.values())) for each in ORDERS)])
WIDE = [
    {"name": f"svc-{word}", **{f"setting_{other}": n * 31 + k for k, other in enumerate(WORDS)}}
    for n, word in enumerate(WORDS)
]
YAML = "shop:\n  orders:\n" + "".join(
    "  -" + "".join(f"    {key}: {value}\n" for key, value in each.items())[3:] for each in ORDERS
)
XML = "".join(
    f'<order id="{each["id"]}"><city>{each["city"]}</city><tracking>{each["tracking"]}</tracking></order>\n'
    for each in ORDERS
)
ALIGNED = "\n".join(
    f"{a:<11}{b:<22}{c:>7}   {d}"
    for a, b, c, d in [("ID", "CUSTOMER NAME", "TOTAL", "TRACKING")]
    + [(each["id"], each["customer"], each["total"], each["tracking"]) for each in ORDERS]
)
HTML = (
    "<!DOCTYPE html><html><head><title>Shop</title><script>var tracking = 'ORD-1217';</script>"
    "</head><body><h2>Orders</h2>"
    "<table><tr><th>Order</th><th>Tracking</th></tr>"
    + "".join(f"<tr><td>{each['id']}</td><td>{each['tracking']}</td></tr>" for each in ORDERS)
    + "</table></body></html>"
)
PLANS = "| Plan | Seats |\n|---|---|\n| Free | 3 |\n| Studio | 45 |"
MARKDOWN = f"# Guide\n\n{prose(30)}\n\n## Limits\n\n{PLANS}\n\n## More\n\n{prose(30, 1)}"
CODE = "import os\n\n\nclass Shop:\n" + "\n".join(
    f"    def load_{word}(self, path):\n        size = os.stat(path).st_size\n\n        return size * {n}  \n"
    for n, word in enumerate(WORDS)
)
GO = "package main\n\n" + "\n".join(
    f"func (s *Shop) Load{word.title()}(n int) int {{\n\treturn n * {n}\n}}\n"
    for n, word in enumerate(WORDS * 2)
)
TRACE = "Traceback (most recent call last):\n  File \"pay.py\", line 41\n    debit()\nKeyError: 'expiry'"
LOG_LINES = [
    f"2024-03-05 10:{n // 60:02}:{n % 60:02},117 INFO served /cart/{n} in {n % 9} ms" for n in range(900)
]
LOG = "\n".join(
    [
        *LOG_LINES[:400],
        "2024-03-05 10:06:40,200 ERROR payment failed",
        TRACE,
        *LOG_LINES[400:],
        "2024-03-05 10:15:00,000 INFO bye",
    ]
)
DIFF = "".join(
    f"diff --git a/{word}.py b/{word}.py\n--- a/{word}.py\n+++ b/{word}.py\n"
    f"@@ -1,3 +1,3 @@\n import os\n-LIMIT = {n}\n+LIMIT = {n + 700}\n pass\n"
    for n, word in enumerate(WORDS)
)
TREE = "RootWebArea 'Shop'\n" + "".join(
    f"\t[{n}] region '{word} offers'\n\t\t[{n + 500}] button 'Buy'\n\t\tStaticText 'In stock'\n"
    for n, word in enumerate(WORDS)
)
CHINESE = "\n\n".join(
    ["今天的会议讨论了预算和人员安排，大家都同意继续推进。"] * 40
    + ["仓库的消防演习定在星期四下午。"]
    + ["项目进度一切正常，下周继续汇报。"] * 40
)
JAPANESE = "\n\n".join(
    ["本日の会議では予算について話し合いました。"] * 40
    + ["倉庫の避難訓練は木曜日に行います。"]
    + ["進捗は順調で、来週また報告します。"] * 40
)
CHAT = json.dumps(
    [
        {"role": role, "content": f"The {word} is a fine bicycle topic. " * 3}
        for word in WORDS
        for role in ("user", "assistant")
    ]
    + [
        {"role": "assistant", "content": "A bicycle can be blue."},
        {"role": "user", "content": "My bicycle is green."},
    ]
)


def mcp(text):
    return json.dumps({"content": [{"type": "text", "text": text}], "isError": False})
