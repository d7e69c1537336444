"""Skills that consolidation proposes. A proposal is a derived procedure, so it goes when its sources do."""

import re
from typing import Protocol

import yaml

from agentmem_gateway.assets.operations import Assets
from agentmem_gateway.conversation.caller import Caller
from agentmem_kv import assets
from agentmem_kv.errors import Conflict, NotFound
from agentmem_kv.text import decode, valid
from agentmem_kv.v1 import asset_pb2 as api
from agentmem_kv.v1.memory_pb2 import ListMemoriesRequest, ListMemoriesResponse, Memory

_LISTED = 1000
_STEP = re.compile(r"^\d+\. (.+)", re.MULTILINE)


class Memories(Protocol):
    async def get(self, caller: Caller, memory_id: str) -> Memory: ...

    async def page(self, caller: Caller, query: ListMemoriesRequest) -> ListMemoriesResponse: ...


class Proposals:
    def __init__(self, operations: Assets, memories: Memories) -> None:
        self._operations, self._memories = operations, memories

    async def list_skill_proposals(
        self, caller: Caller, request: api.ListSkillProposalsRequest
    ) -> api.ListSkillProposalsResponse:
        query = ListMemoriesRequest(scope=request.scope, limit=_LISTED)
        query.filter.kinds.append("procedure")
        query.filter.all_owners = caller.admin
        procedures = (await self._memories.page(caller, query)).memories
        approved = {asset.revision for asset in await self._assets(caller, request.scope)}
        proposals = (_proposal(memory) for memory in procedures if _revision(memory) not in approved)
        return api.ListSkillProposalsResponse(proposals=filter(None, proposals))

    async def approve_skill_proposal(
        self, caller: Caller, request: api.ApproveSkillProposalRequest
    ) -> api.ApproveSkillProposalResponse:
        caller.require_admin()
        memory = await self._memories.get(caller, request.id)
        if (proposal := _proposal(memory, request.name)) is None:
            raise NotFound(f"The memory {memory.id} is no procedure that consolidation derived", param="id")
        for asset in await self._assets(caller, memory.scope):
            if asset.name.lower() == proposal.name.lower() and asset.revision != _revision(memory):
                raise Conflict(f"There is an asset {asset.name!r} already. Give another name", param="name")
        upload = api.PutAssetRequest(
            scope=memory.scope,
            name=proposal.name,
            owner=memory.owner if memory.visibility == "private" else caller.owner,
            kind="skill",
            visibility=memory.visibility,
            revision=_revision(memory),
            files=[api.AssetFile(path=assets.SKILL_FILE, content=(request.text or proposal.text).encode())],
        )
        return api.ApproveSkillProposalResponse(
            asset=(await self._operations.put_asset(caller, upload)).asset
        )

    async def _assets(self, caller: Caller, scope: str) -> list[api.Asset]:
        query = api.ListAssetsRequest(scope=scope, all_owners=caller.admin)
        return list((await self._operations.list_assets(caller, query)).assets)


def _revision(procedure: Memory) -> str:
    return f"procedure {procedure.id}"


def _proposal(procedure: Memory, name: str = "") -> api.SkillProposal | None:
    steps = _STEP.findall(valid(decode(procedure.text)))
    if not (procedure.kind == "procedure" and procedure.derived_from and steps):
        return None
    task = " ".join(procedure.subject.split())
    name = name or assets.as_name(re.sub(r"[\W_]+", " ", task)) or procedure.id
    header = yaml.safe_dump(
        {"name": name, "description": f"Use when the task is: {task}."},
        allow_unicode=True,
        sort_keys=False,
        width=1000,
    )
    lines = [
        f"---\n{header}---\n\n# {task}\n\n## Trigger\n\nThe task is: {task}.\n\n## Steps\n",
        "These calls worked in two conversations. Adapt their arguments to the task at hand.\n",
        *(f"{number}. {step}" for number, step in enumerate(steps, 1)),
        f"\n## Check\n\nThe last call, {steps[-1]}, ends without an error. If it fails, stop and say so.\n",
    ]
    return api.SkillProposal(id=procedure.id, name=name, text="\n".join(lines))
