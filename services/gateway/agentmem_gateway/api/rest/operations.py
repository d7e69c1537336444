"""The REST routes of the operations in `api/operations.py`, and their part of the API's description."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from starlette.responses import Response

from agentmem_gateway.api.operations import METHODS, ROUTES, Handler, Route, handler_of, request_type
from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, json_response
from agentmem_gateway.wire.json_body import parse_json
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.protobuf_json import plain
from agentmem_kv.text import JsonObject, shorten, valid

_INLINE_BYTES = 20_000
_TYPES = {
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "contentEncoding": "base64"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.TYPE_INT32: {"type": "integer"},
    FieldDescriptor.TYPE_INT64: {"type": "integer"},
}
_FLAGS = {"true": True, "false": False}


def endpoints(handlers: Sequence[object]) -> list[Endpoint]:
    by_path = defaultdict[str, dict[str, tuple[Route, Handler]]](dict)
    for route in ROUTES:
        by_path[route.path][route.verb] = route, handler_of(route.method, handlers)
    return [Endpoint([*verbs], path, partial(_respond, verbs)) for path, verbs in by_path.items()]


async def _respond(verbs: Mapping[str, tuple[Route, Handler]], admitted: Admitted) -> Response:
    route, handler = verbs.get(admitted.request.method) or verbs["GET"]  # The other verb is HEAD.
    is_large = len(admitted.content) > _INLINE_BYTES
    request = await asyncio.to_thread(_request, route, admitted) if is_large else _request(route, admitted)
    response = await handler(admitted.caller, request)
    if route.inner and response.HasField(route.inner):
        return json_response(plain(getattr(response, route.inner)))
    return (
        Response(status_code=204)
        if route.inner or not response.DESCRIPTOR.fields
        else json_response(plain(response))
    )


def _request(route: Route, admitted: Admitted) -> Message:
    request = request_type(route.method)()
    target = getattr(request, route.inner, request)
    if not isinstance(body := parse_json(admitted.content) if admitted.content.strip() else {}, dict):
        raise InvalidRequest("The request body must be a JSON object")
    fields, query = target.DESCRIPTOR.fields_by_name, dict[str, Any]()
    for name, text in admitted.request.query_params.items():
        is_flag = name in fields and fields[name].type == FieldDescriptor.TYPE_BOOL
        query[name] = _FLAGS.get(text, text) if is_flag else text
    read_fields({**query, **body, **admitted.request.path_params, **route.fixed}, target)
    return request


def read_fields(given: JsonObject, message: Message) -> None:
    fields = message.DESCRIPTOR.fields_by_name
    for name, value in given.items():
        if name not in fields:
            name = valid(shorten(name, 60))
            raise InvalidRequest(f"'{name}' is no field here. There are: {', '.join(fields)}", param=name)
        is_unix_time = name.endswith("_at") and type(value) in (int, float)
        try:
            json_format.ParseDict({name: str(value) if is_unix_time else value}, message)
        except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
            reason = re.sub(r"Failed to parse \w+ field: ", "", str(error))
            raise InvalidRequest(f"'{name}' is wrong: {valid(shorten(reason, 300))}", param=name) from error


def schema_of(field: FieldDescriptor, schemas: JsonObject) -> JsonObject:
    """The messages that it names are added to `schemas`."""
    schema = _reference(field.message_type, schemas) if field.message_type else _TYPES[field.type]
    return {"type": "array", "items": schema} if field.is_repeated else dict(schema)


def _reference(message: Descriptor, schemas: JsonObject) -> JsonObject:
    schemas[message.name] = {
        "type": "object",
        "properties": {field.name: schema_of(field, schemas) for field in message.fields},
    }
    return {"$ref": f"#/components/schemas/{message.name}"}


def describe(schemas: JsonObject) -> JsonObject:
    """Returns the paths. The messages that they name are added to `schemas`."""

    def inner(message: Descriptor, route: Route) -> Descriptor:
        field = message.fields_by_name.get(route.inner)
        return (field and field.message_type) or message

    paths, error = defaultdict[str, JsonObject](dict), {"$ref": "#/components/responses/error"}
    for route in ROUTES:
        method = METHODS[route.method]
        fields = {
            field.name: schema_of(field, schemas)
            for field in inner(method.input_type, route).fields
            if field.name not in route.fixed
        }
        named = [
            {"name": name, "in": "path", "required": True, "schema": fields.pop(name)}
            for name in re.findall(r"{(\w+)}", route.path)
        ]
        answer = {"application/json": {"schema": _reference(inner(method.output_type, route), schemas)}}
        operation: JsonObject = {
            "summary": f"As the gRPC method {method.full_name}",
            "parameters": named,
            "responses": {
                "200": {"description": "The answer", "content": answer},
                "204": {"description": "Nothing"},
                "4XX": error,
                "5XX": error,
            },
        }
        if route.verb in ("GET", "DELETE"):
            named += ({"name": name, "in": "query", "schema": schema} for name, schema in fields.items())
        else:
            operation["requestBody"] = {
                "content": {"application/json": {"schema": {"type": "object", "properties": fields}}}
            }
        paths[route.path][route.verb.lower()] = operation
    return dict(paths)
