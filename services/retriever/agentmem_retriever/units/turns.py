"""Units for the turns of a dialogue."""

from dataclasses import replace

from agentmem_retriever.units.document import Document, Layout, Unit, bulk
from agentmem_retriever.units.splitting import pieces

LAYOUT = Layout(gap="", neighbour_share=0.5, thrift=1.1, overview_share=0.6)
_MAX_TURN_CHARS = 600


def add_turn(document: Document, turn: Unit, lead_chars: int) -> None:
    """A long turn becomes its lead, which names the speaker, with the pieces of its text under it."""
    if bulk(turn.text) <= _MAX_TURN_CHARS:
        document.add(turn)
        return
    lead = document.add(replace(turn, text=turn.text[:lead_chars].rstrip()))
    for position, piece in enumerate(pieces(turn.text[lead_chars:])):
        place = "…" if position else ""
        document.add(
            Unit(piece.strip(), lead, place=place, prior=-0.5 if position else 0.0, speaker=turn.speaker)
        )
