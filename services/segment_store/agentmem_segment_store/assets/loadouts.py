"""Loadouts, and the catalogue that gateways keep of these and of all assets."""

import sqlalchemy as sa

from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1.assets_pb2 import Catalogue, CatalogueQuery
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1 import asset_pb2 as api
from agentmem_segment_store.assets import rows
from agentmem_segment_store.assets.rows import Row
from agentmem_segment_store.assets.writing import changing
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import assets, loadouts


def put(database: Database, actor: Actor, request: api.PutLoadoutRequest) -> api.PutLoadoutResponse:
    loadout = request.loadout
    with changing(database, actor) as connection:
        own = sa.select(loadouts.c.body).filter_by(tenant=actor.tenant, owner=loadout.owner.encode())
        before = api.Loadout.FromString(connection.scalar(own) or b"").assets
        owners = {(bound.scope, bound.name.lower()): bound.owner for bound in before}
        for bound in loadout.assets:
            found = rows.named(
                connection, Actor(tenant=actor.tenant, owner=loadout.owner), bound.scope, bound.name
            )
            bound.owner = owners.get((bound.scope, bound.name.lower()), found.asset.owner)
        row = {"tenant": actor.tenant, "owner": loadout.owner.encode(), "stamp": rows.new_stamp()}
        database.insert(connection, loadouts, [row | {"body": loadout.SerializeToString()}], replace=True)
    return api.PutLoadoutResponse(loadout=loadout)


def delete(database: Database, actor: Actor, request: api.DeleteLoadoutRequest) -> api.DeleteLoadoutResponse:
    with changing(database, actor) as connection:
        own = loadouts.delete().filter_by(tenant=actor.tenant, owner=request.owner.encode())
        if not connection.execute(own).rowcount:
            raise NotFound(f"The owner {request.owner!r} has no loadout")
    return api.DeleteLoadoutResponse()


def catalogue(database: Database, actor: Actor, request: CatalogueQuery) -> Catalogue:
    with database.read() as connection:
        sums = (sa.select(sa.func.sum(table.c.stamp)).scalar_subquery() for table in (assets, loadouts))
        found = Catalogue(stamp=str(connection.execute(sa.select(*sums)).one()))
        if found.stamp != request.stamp:
            for stored in connection.execute(sa.select(*rows.COLUMNS, assets.c.overviews_version)):
                holdings, asset = found.tenants[stored.tenant], Row.of(stored).shown(brief=True)
                holdings.assets.append(asset)
                if asset.kind == "wiki" and asset.version != stored.overviews_version and not stored.archived:
                    holdings.overviews_due.append(asset.id)
            for tenant, body in connection.execute(sa.select(loadouts.c.tenant, loadouts.c.body)):
                found.tenants[tenant].loadouts.append(api.Loadout.FromString(body))
    return found
