"""Tool results and messages for the tests. All of it is made up here."""

import hashlib
import json
import random

WORDS = (
    "anchor basket candle drawer engine feather garden hammer island jacket kettle ladder magnet "
    "needle orchard pillow quarry ribbon saddle timber umbrella valley window yarn zipper bridge "
    "copper desert forest glacier"
).split()
CITIES = ["Lisbon", "Oslo", "Quito", "Nairobi", "Osaka"]


def orders(count=300, seed=0):
    rng = random.Random(seed)
    return [
        {
            "id": f"ORD-{1000 + n}",
            "customer": f"{rng.choice(WORDS).title()} {rng.choice(WORDS).title()}",
            "city": CITIES[n % len(CITIES)],
            "status": "refunded" if n % 25 == 0 else "shipped",
            "total": 10 + n * 7 % 490,
            "tracking": f"TRK{rng.randrange(10**8):08}",
        }
        for n in range(count)
    ]


def orders_json(count=300, seed=0):
    return json.dumps({"page": 1, "orders": orders(count, seed)}, indent=1)


def sentence(rng):
    return f"The {rng.choice(WORDS)} stood near the {rng.choice(WORDS)} and the {rng.choice(WORDS)} all day."


def prose(paragraphs=80, seed=0):
    rng = random.Random(seed)
    return "\n\n".join(" ".join(sentence(rng) for _ in range(4)) for _ in range(paragraphs))


def dialogue(facts=(), days=20, seed=0):
    """`facts` maps a day to a turn that is put into it."""
    rng, lines = random.Random(seed), []
    for day in range(1, days + 1):
        lines.append(f"--- {day} March 2024 ---")
        turns = [f"{name}: {sentence(rng)} {sentence(rng)}" for name in ["Ada", "Bo"] * 6]
        if day in facts:
            turns[4] = facts[day]
        lines += turns
    return "\n".join(lines)


def reference(text):
    return "mem://" + hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:12]


def tool(name, **properties):
    schema = {key: value if isinstance(value, dict) else {"type": value} for key, value in properties.items()}
    return {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": schema}},
    }


TOOLS = [
    tool("list_orders", shop="string"),
    tool("save", text="string", rows="array", row="object", total="number"),
]


def call(name, call_id="call00001", /, **arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def recall(call_id="recall001", /, **arguments):
    return call("agentmem_recall", call_id, **arguments)


def user(text):
    return {"role": "user", "content": text}


def says(text=None, *calls):
    return {"role": "assistant", "content": text, **({"tool_calls": list(calls)} if calls else {})}


def calls(*made):
    return says(None, *made)


def result(content, call_id="call00001"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def lookup(content, question="What is the tracking code of order ORD-1217?"):
    """A question, a call, and its result."""
    return [user(question), calls(call("list_orders", shop="main")), result(content)]


def step(number, paragraphs=3, note=""):
    call_id = f"call{number:05}"
    return [
        calls(call("list_orders", call_id, shop=f"shop-{number}")),
        result(f"{prose(paragraphs, number)}{note}", call_id),
    ]


def steps(count, **options):
    return [each for number in range(1, count + 1) for each in step(number, **options)]
