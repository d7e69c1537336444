"""Finding an asset's row for a caller, and writing it back."""

import secrets
from dataclasses import dataclass

import sqlalchemy as sa
import zstandard

from agentmem_kv import rights
from agentmem_kv.assets import ARCHIVED, READY
from agentmem_kv.errors import Conflict, NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import PRIVATE, SHARED, hashed
from agentmem_kv.v1.asset_pb2 import Asset, AssetVersion, ListAssetFilesResponse
from agentmem_segment_store.schema import asset_versions, assets

COLUMNS = assets.c["tenant", "body", "archived"]


def new_stamp() -> int:
    """Small enough that a sum of millions fits 64 bits."""
    return secrets.randbits(40)


def slot(scope: str, name: str, visibility: str, owner: str) -> bytes:
    """A private asset has a name of its own, so that no conflict gives it away."""
    return hashed(scope, name.lower(), *([owner] if visibility == PRIVATE else []))


@dataclass
class Row:
    tenant: str
    asset: Asset
    archived: bool = False

    @classmethod
    def of(cls, row: sa.Row[*tuple[object, ...]]) -> "Row":
        return cls(row.tenant, Asset.FromString(row.body), row.archived)

    @property
    def own(self) -> dict[str, str]:
        """Selects its rows in the other tables."""
        return {"tenant": self.tenant, "asset_id": self.asset.id}

    def shown(self, *, brief: bool = False) -> Asset:
        (asset := Asset()).CopyFrom(self.asset)
        asset.status = ARCHIVED if self.archived else asset.status
        if brief:
            del asset.warnings[:]
        return asset

    def serve(self, version: AssetVersion) -> None:
        asset = self.asset
        asset.version = version.version
        asset.description = version.description
        asset.revision = version.revision
        asset.files, asset.warnings[:] = version.files, version.warnings

    def settle(self, status: str = READY, error: str = "") -> None:
        asset = self.asset
        asset.status, asset.error = status, error
        asset.building_version = asset.building_files = asset.indexed_files = 0

    def save(self, connection: sa.Connection) -> None:
        asset, key = self.asset, {"tenant": self.tenant, "id": self.asset.id}
        place = slot(asset.scope, asset.name, asset.visibility, asset.owner)
        if connection.scalar(sa.select(assets.c.id).filter_by(tenant=self.tenant, slot=place)) not in (
            None,
            asset.id,
        ):
            raise Conflict(f"There is a {asset.visibility} asset {asset.name!r} in this scope already")
        values = {
            "slot": place,
            "body": asset.SerializeToString(),
            "archived": self.archived,
            "stamp": new_stamp(),
        }
        if not connection.execute(assets.update().filter_by(**key).values(values)).rowcount:
            connection.execute(assets.insert().values(key | values))

    def save_progress(self, connection: sa.Connection) -> None:
        """The stamp stays, because no gateway's catalogue needs this."""
        own = assets.update().filter_by(tenant=self.tenant, id=self.asset.id)
        connection.execute(own.values(body=self.asset.SerializeToString()))

    def check_writer(self, actor: Actor) -> None:
        rights.check_change(actor, self.asset.owner, f"the asset {self.asset.name!r}")


def find(connection: sa.Connection, actor: Actor, scope: str, name: str) -> Row | None:
    """The caller's private asset of this name, or else the shared one."""
    slots = [slot(scope, name, visibility, actor.owner) for visibility in (PRIVATE, SHARED)]
    found = connection.execute(
        sa.select(*COLUMNS).filter_by(tenant=actor.tenant).where(assets.c.slot.in_(slots))
    )
    return min(map(Row.of, found), key=lambda row: row.asset.visibility != PRIVATE, default=None)


def named(connection: sa.Connection, actor: Actor, scope: str, name: str) -> Row:
    if (row := find(connection, actor, scope, name)) is None:
        raise NotFound(f"There is no asset {name!r} in the scope {scope!r}")
    return row


def by_id(connection: sa.Connection, tenant: str, asset_id: str) -> Row:
    if not (found := connection.execute(sa.select(*COLUMNS).filter_by(tenant=tenant, id=asset_id)).first()):
        raise NotFound("The asset has been deleted")
    return Row.of(found)


def version_of(connection: sa.Connection, row: Row, number: int) -> AssetVersion:
    return AssetVersion.FromString(_of_version(connection, row, number, asset_versions.c.body))


def manifest_of(connection: sa.Connection, row: Row, number: int) -> ListAssetFilesResponse:
    packed = _of_version(connection, row, number, asset_versions.c.manifest)
    return ListAssetFilesResponse.FromString(zstandard.decompress(packed))


def _of_version(connection: sa.Connection, row: Row, number: int, column: sa.Column[bytes]) -> bytes:
    if (content := connection.scalar(sa.select(column).filter_by(**row.own, version=number))) is None:
        lacking = f"no version {number}" if number else "no version that is ready"
        raise NotFound(f"The asset {row.asset.name!r} has {lacking}")
    return content
