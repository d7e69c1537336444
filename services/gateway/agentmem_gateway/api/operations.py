"""The operations whose protobuf messages also define their REST routes. One table serves both transports."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from agentmem_gateway.assets.rules import RELATIONS
from agentmem_gateway.conversation.caller import Caller
from agentmem_kv.v1 import access_pb2, asset_pb2, engine_pb2, session_pb2, teamwork_pb2

Handler = Callable[[Caller, Any], Awaitable[Message]]
SERVICES = [
    service
    for file in (asset_pb2, teamwork_pb2, session_pb2, engine_pb2, access_pb2)
    for service in file.DESCRIPTOR.services_by_name.values()
]
METHODS: dict[str, MethodDescriptor] = {
    method.name: method for service in SERVICES for method in service.methods
}


@dataclass(frozen=True)
class Route:
    """A request's fields come from the path, the query string and the JSON body alike."""

    verb: str
    path: str
    method: str
    # In the request and the response, a message of this name stands for the whole. Without it, a 204.
    inner: str = ""
    # Fields that the route itself sets.
    fixed: Mapping[str, str] = field(default_factory=dict)


_ASSET = "/v1/assets/{name}"
ROUTES = [
    Route("GET", "/v1/assets", "ListAssets"),
    Route("PUT", _ASSET, "PutAsset"),
    Route("GET", _ASSET, "GetAsset", "asset"),
    Route("PATCH", _ASSET, "UpdateAsset", "asset"),
    Route("DELETE", _ASSET, "DeleteAsset"),
    Route("GET", f"{_ASSET}/versions", "ListAssetVersions"),
    Route("POST", f"{_ASSET}/purge", "PurgeAsset"),
    Route("GET", f"{_ASSET}/files", "ListAssetFiles"),
    Route("GET", f"{_ASSET}/read", "ReadAsset"),
    Route("GET", f"{_ASSET}/search", "SearchAsset"),
    Route("GET", f"{_ASSET}/page", "GetPage"),
    *(Route("GET", f"{_ASSET}/{name}", "FindSymbols", fixed={"relation": name}) for name in RELATIONS),
    Route("GET", f"{_ASSET}/explain", "ExplainAsset"),
    Route("GET", "/v1/skill-proposals", "ListSkillProposals"),
    Route("POST", "/v1/skill-proposals/{id}/approve", "ApproveSkillProposal", "asset"),
    Route("GET", "/v1/loadouts", "ListLoadouts"),
    Route("PUT", "/v1/loadouts", "PutLoadout", "loadout"),
    Route("DELETE", "/v1/loadouts", "DeleteLoadout"),
    Route("POST", "/v1/sessions/observe", "Observe"),
    Route("POST", "/v1/sessions/make-private", "MakeCapturesPrivate"),
    Route("POST", "/v1/actions", "CreateAction", "action"),
    Route("GET", "/v1/actions", "ListActions"),
    Route("POST", "/v1/actions/claim", "ClaimAction", "action"),
    Route("GET", "/v1/actions/{id}", "GetAction", "action"),
    Route("PATCH", "/v1/actions/{id}", "UpdateAction", "action"),
    Route("DELETE", "/v1/actions/{id}", "DeleteAction"),
    Route("POST", "/v1/actions/{id}/renew", "RenewAction", "action"),
    Route("POST", "/v1/actions/{id}/release", "ReleaseAction", "action"),
    Route("POST", "/v1/actions/{id}/complete", "CompleteAction", "action"),
    Route("GET", "/v1/routines", "ListRoutines"),
    Route("PUT", "/v1/routines/{name}", "PutRoutine", "routine"),
    Route("DELETE", "/v1/routines/{name}", "DeleteRoutine"),
    Route("POST", "/v1/routines/{name}/run", "RunRoutine"),
    Route("POST", "/v1/leases", "TakeLease", "lease"),
    Route("GET", "/v1/leases", "ListLeases"),
    Route("POST", "/v1/leases/renew", "RenewLease", "lease"),
    Route("POST", "/v1/leases/release", "ReleaseLease"),
    Route("POST", "/v1/signals", "SendSignal", "signal"),
    Route("GET", "/v1/signals", "ReadSignals"),
    Route("GET", "/v1/signals/{id}", "GetSignal", "signal"),
    Route("DELETE", "/v1/signals/{id}", "DeleteSignal"),
    Route("GET", "/v1/feed", "GetFeed"),
    Route("POST", "/v1/checkup", "RunCheckup"),
    Route("GET", "/v1/engines", "ListEngines"),
    Route("POST", "/v1/engines/drain", "DrainEngine", "engine"),
    Route("POST", "/v1/keys", "CreateKey", "made"),
    Route("GET", "/v1/keys", "ListKeys"),
    Route("DELETE", "/v1/keys/{id}", "RevokeKey"),
    Route("GET", "/v1/usage", "GetUsage"),
]


def request_type(method: str) -> type[Message]:
    return GetMessageClass(METHODS[method].input_type)


def handler_of(method: str, handlers: Sequence[object]) -> Handler:
    """`PutAsset` is handled by whichever object has `put_asset`."""
    name = re.sub("(?<=.)(?=[A-Z])", "_", method).lower()
    (found,) = (getattr(handler, name) for handler in handlers if hasattr(handler, name))
    return found  # type: ignore[no-any-return]
