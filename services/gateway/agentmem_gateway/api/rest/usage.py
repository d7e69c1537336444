"""The usage as a file for a spreadsheet."""

import csv
import io
from functools import partial

from starlette.responses import Response

from agentmem_gateway.access.operations import Access
from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint
from agentmem_gateway.api.rest.operations import read_fields
from agentmem_kv.v1.access_pb2 import GetUsageRequest

_COLUMNS = "day owner model requests prompt_tokens cached_tokens completion_tokens held_ms".split()
# A spreadsheet would run a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def endpoints(access: Access) -> list[Endpoint]:
    return [Endpoint(["GET"], "/v1/usage.csv", partial(_export, access))]


async def _export(access: Access, admitted: Admitted) -> Response:
    read_fields(dict(admitted.request.query_params), request := GetUsageRequest())
    found, text = await access.get_usage(admitted.caller, request), io.StringIO()
    cells = ([_inert(str(getattr(row, column))) for column in _COLUMNS] for row in found.days)
    csv.writer(text).writerows([_COLUMNS, *cells])
    return Response(text.getvalue(), media_type="text/csv")


def _inert(cell: str) -> str:
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
