"""What a prompt shows of an original."""

from dataclasses import dataclass

from agentmem_kv.text import JsonObject


@dataclass(frozen=True)
class Shown:
    """An original that a rendering names, and the fingerprints of the units that it quotes."""

    reference: str
    digest: str
    units: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, fields: JsonObject) -> "Shown":
        return cls(fields["reference"], fields["digest"], tuple(fields["units"]))

    def named_only(self) -> "Shown":
        return Shown(self.reference, self.digest) if self.units else self
