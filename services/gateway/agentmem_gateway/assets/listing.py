"""What the system prompt says of a caller's assets. It names no version, so a sync leaves it as it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_gateway.conversation import recall_tool
from agentmem_kv.memories import PRIVATE, as_private
from agentmem_kv.tokens import ESTIMATE
from agentmem_kv.v1.asset_pb2 import Asset

_HEADING = (
    f"The team's assets. Read one with the tool {recall_tool.NAME}, by the ref below. Add /PATH for a file."
)
_USES = {
    "wiki": "Documents. Search them with a query, and cite the pages.",
    "code": 'Code. The query may be "callers of NAME", "callees of NAME",'
    ' "definition of NAME", "impact of NAME" or "map".',
    "skill": "Skills. Before a task that one fits, load it by its ref alone, and follow it.",
}
_SEARCH = 'Skills, too many to list. Before a task, find those that fit with the ref "skill" and a query.'
OFFERED_SKILLS = 3
OFFER_HEADING = "Skills that may fit. Load one by its ref:"


@dataclass(frozen=True)
class Listing:
    text: str = ""
    tokens: int = 0
    listed: Sequence[Asset] = ()
    # The skills that are found by search instead.
    searched: Sequence[Asset] = ()


def ref_of(asset: Asset) -> str:
    return f"{asset.kind}:{asset.name}"


def line_of(asset: Asset, *, describes: bool = True) -> str:
    line = f"- {ref_of(asset)}: {asset.description}" if describes else f"- {ref_of(asset)}"
    return as_private(line) if asset.visibility == PRIVATE else line


def offer_text(skills: Sequence[Asset], budget_tokens: int) -> str:
    """As many of the first as fit."""
    texts = ("\n".join([OFFER_HEADING, *map(line_of, skills[:count])]) for count in range(len(skills), 0, -1))
    return next((text for text in texts if ESTIMATE.count(text) <= budget_tokens), "")


def make_listing(offered: Sequence[Asset], budget_tokens: int) -> Listing:
    """It is measured by estimate, so that every gateway and model gets the same text."""
    skills = [asset for asset in offered if asset.kind == "skill"]
    others = [asset for asset in offered if asset.kind != "skill"]
    listing = _written([*others, *skills], ())
    while listing.tokens > budget_tokens:
        if (listing := _written(others, skills)).tokens > budget_tokens:
            if not others:
                return Listing(searched=skills)
            del others[len(others) * 3 // 4 :]
    return listing


def _written(listed: Sequence[Asset], searched: Sequence[Asset]) -> Listing:
    lines = []
    for kind, use in _USES.items():
        if own := [line_of(asset, describes=kind == "skill") for asset in listed if asset.kind == kind]:
            lines += [use, *own]
    text = "\n".join([_HEADING, *lines, *[_SEARCH] * bool(searched)]) if listed or searched else ""
    return Listing(text, ESTIMATE.count(text), [*listed], searched)
