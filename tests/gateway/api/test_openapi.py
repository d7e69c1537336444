"""The REST API's description: complete, and compatible with the last release's."""

import asyncio
import copy
from pathlib import Path

import pytest
import yaml

from agentmem_gateway.api.rest.openapi import describe_api
from agentmem_gateway.gateway import Gateway
from agentmem_gateway.wire.routes import PASS_THROUGH_PATHS
from agentmem_kv.settings import Settings

RELEASED = yaml.safe_load((Path(__file__).parents[2] / "released" / "openapi.yaml").read_text())
CURRENT = describe_api()
PROSE = ("description", "summary", "examples", "info", "title")


def resolved(value, root):
    if isinstance(value, list):
        return [resolved(each, root) for each in value]
    if not isinstance(value, dict):
        return value
    if "$ref" in value:
        _, _, kind, name = value["$ref"].split("/")
        return resolved(root["components"][kind][name], root)
    schema = {
        key: resolved(each, root) for key, each in value.items() if key not in PROSE or isinstance(each, dict)
    }
    for part in schema.pop("allOf", ()):  # Equal schemas can be spelled in several ways.
        merged = {"required": schema.get("required", []) + part["required"]}
        schema = schema | part | merged | {"properties": schema.get("properties", {}) | part["properties"]}
    if all(part.keys() == {"type"} for part in schema.get("anyOf", [{}])):
        schema["type"] = [part["type"] for part in schema.pop("anyOf")]
    return schema


def breaks(old, new, place="", *, sent=True):
    """What a program for `old` would trip over. What it may send can widen, and what it gets can narrow."""
    wide, narrow = (new, old) if sent else (old, new)
    for key in old.keys() | new.keys():
        at, before, after = f"{place}/{key}", old.get(key), new.get(key)
        if key == "parameters" and isinstance(before or after, list):
            before, after = ({each["name"]: each for each in listed or ()} for listed in (before, after))
            yield from (
                f"{at}/{name}" for name in after.keys() - before.keys() if after[name].get("required")
            )
        if isinstance(before, dict):
            yield from (
                breaks(before, after, at, sent=sent and key != "responses")
                if isinstance(after, dict)
                else [at]
            )
        elif isinstance(after, dict) or before == after:
            continue
        elif key == "anyOf" and before and after and len(before) == len(after):
            for pair in zip(before, after, strict=True):
                yield from breaks(*pair, at, sent=sent)
        elif key in ("type", "enum"):
            allowed, used = (
                {*each} if isinstance(each, list) else {each} for each in (wide.get(key), narrow.get(key))
            )
            yield from [at] * (allowed != {None} and not used <= allowed)
        elif key == "required" and isinstance(before or after, list):
            yield from [at] * (not {*wide.get(key, ())} <= {*narrow.get(key, ())})
        elif key.startswith(("min", "max")) and key in wide and key in narrow:
            yield from [at] * ((wide[key] < narrow[key]) == key.startswith("max"))
        elif key in wide:
            yield at


def compared(new):
    return list(breaks(resolved(RELEASED["paths"], RELEASED), resolved(new["paths"], new)))


def test_nothing_of_the_last_release_is_broken():
    assert compared(CURRENT) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda api: api["paths"].pop("/v1/assemble"),
        lambda api: api["components"]["schemas"]["ChatRequest"]["required"].append("model"),
        lambda api: api["components"]["schemas"]["ChatRequest"]["properties"]["messages"].update(maxItems=9),
        lambda api: api["components"]["parameters"]["mode"]["schema"]["enum"].pop(),
        lambda api: api["components"]["schemas"]["MemorySearch"]["properties"]["kind"]["anyOf"][0][
            "enum"
        ].pop(0),
        lambda api: api["components"]["schemas"]["KvWindow"]["properties"].pop("preemptions"),
        lambda api: api["components"]["schemas"]["KvReport"]["required"].pop(),
        lambda api: api["paths"]["/v1/kv"]["get"]["parameters"].append({"name": "new", "required": True}),
    ],
)
def test_a_break_would_be_noticed(change):
    change(changed := copy.deepcopy(CURRENT))
    assert compared(changed)


def test_the_served_description_has_every_public_route(stack):
    served = stack.client.call("/openapi.json")

    async def paths():
        await (gateway := Gateway(Settings())).close()
        return [route.path for route in gateway.app.routes]

    routes = {path.replace("reference:path", "hex").replace(":path", "") for path in asyncio.run(paths())}
    assert served == CURRENT
    assert (
        {each for each in routes if not each.startswith(("/ui", "/openapi"))}
        == served["paths"].keys()
        >= {*PASS_THROUGH_PATHS}
    )
