"""The REST API's description: `openapi.yaml`, with the schemas that are generated from the models."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from agentmem_gateway.api import memory_json, memory_output
from agentmem_gateway.api.rest import operations
from agentmem_kv.text import JsonObject


class _PlainSchemas(GenerateJsonSchema):
    """Leaves out titles, and the defaults that only mean that a field was not given."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonObject:
        return self.generate_inner(schema["schema"])


@cache
def describe_api() -> JsonObject:
    api: JsonObject = yaml.safe_load(files(__package__).joinpath("openapi.yaml").read_bytes())
    _, generated = TypeAdapter.json_schemas(
        [(model, "validation", TypeAdapter(model)) for model in (*memory_json.MODELS, *memory_output.MODELS)],
        ref_template="#/components/schemas/{model}",
        schema_generator=_PlainSchemas,
    )
    schemas = api["components"]["schemas"] = api["components"]["schemas"] | generated["$defs"]
    for path in api["paths"].values():
        # `x-query` names the model whose fields are the operation's query parameters.
        if model := path.get("get", {}).pop("x-query", None):
            query = schemas.pop(model)
            path["get"]["parameters"] = [
                {"name": name, "in": "query", "schema": schema}
                | ({"required": True} if name in query["required"] else {})
                for name, schema in query["properties"].items()
            ]
    api["paths"] |= operations.describe(schemas)
    return api
