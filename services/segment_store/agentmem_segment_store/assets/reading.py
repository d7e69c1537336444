"""Reading assets, their versions and their files, and keeping retrievers' indexes of those."""

import sqlalchemy as sa
from google.protobuf.empty_pb2 import Empty

from agentmem_kv import rights
from agentmem_kv.errors import Corrupt, NotFound
from agentmem_kv.internal.v1.assets_pb2 import BlobQuery, Blobs, ManifestQuery
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1 import asset_pb2 as api
from agentmem_segment_store import originals, schema
from agentmem_segment_store.assets import rows
from agentmem_segment_store.assets.rows import Row
from agentmem_segment_store.assets.writing import changing
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import asset_files, asset_indexes, asset_versions

_VERSIONS = 1000
_MESSAGE_BYTES = 4_000_000


def listing(database: Database, actor: Actor, request: api.ListAssetsRequest) -> api.ListAssetsResponse:
    with database.read() as connection:
        found = connection.execute(
            sa.select(*rows.COLUMNS).where(schema.assets.c.tenant == actor.tenant)
        ).all()
    wanted = (
        asset
        for asset in (Row.of(row).shown(brief=True) for row in found)
        if request.scope in ("", asset.scope)
        and (request.all_owners or rights.is_visible(asset, actor.owner))
    )
    return api.ListAssetsResponse(
        assets=sorted(wanted, key=lambda asset: (asset.scope, asset.name, asset.visibility))
    )


def get(database: Database, actor: Actor, request: api.GetAssetRequest) -> api.GetAssetResponse:
    with database.read() as connection:
        return api.GetAssetResponse(asset=rows.named(connection, actor, request.scope, request.name).shown())


def versions(
    database: Database, actor: Actor, request: api.ListAssetVersionsRequest
) -> api.ListAssetVersionsResponse:
    with database.read() as connection:
        own = rows.named(connection, actor, request.scope, request.name).own
        latest = sa.select(asset_versions.c.body).filter_by(**own).order_by(asset_versions.c.version.desc())
        bodies = connection.scalars(latest.limit(_VERSIONS))
        return api.ListAssetVersionsResponse(versions=map(api.AssetVersion.FromString, bodies))


def files(database: Database, actor: Actor, request: api.ListAssetFilesRequest) -> api.ListAssetFilesResponse:
    with database.read() as connection:
        row = rows.named(connection, actor, request.scope, request.name)
        listed = rows.manifest_of(connection, row, request.version or row.asset.version)
        if not request.path:
            return listed
        for file in listed.files:
            if file.path == request.path:
                file.content = _content(connection, row, file.sha256)
                return api.ListAssetFilesResponse(files=[file])
    raise NotFound(f"The asset {row.asset.name!r} has no file {request.path!r}")


def manifest(database: Database, actor: Actor, request: ManifestQuery) -> api.ListAssetFilesResponse:
    with database.read() as connection:
        row = rows.by_id(connection, actor.tenant, request.edition.asset_id)
        return rows.manifest_of(connection, row, request.edition.version)


def blobs(database: Database, actor: Actor, request: BlobQuery) -> Blobs:
    """The first keys, as far as one message takes them."""
    found, size_bytes = Blobs(), 0
    with database.read() as connection:
        row = rows.by_id(connection, actor.tenant, request.asset_id)
        index = sa.select(asset_indexes.c.data).filter_by(**row.own, key=sa.bindparam("wanted"))
        for key in request.keys:
            if request.indexes:
                found.blobs[key] = data = connection.scalar(index, {"wanted": key}) or b""
            else:
                found.blobs[key] = data = _content(connection, row, key)
            if (size_bytes := size_bytes + len(data)) > _MESSAGE_BYTES:
                break
    return found


def keep_indexes(database: Database, actor: Actor, request: Blobs) -> Empty:
    with changing(database, actor, durable=False) as connection:
        own = rows.by_id(connection, actor.tenant, request.asset_id).own
        indexes = [own | {"key": key, "data": data} for key, data in request.blobs.items()]
        database.insert(connection, asset_indexes, indexes, replace=True)
    return Empty()


def _content(connection: sa.Connection, row: Row, digest: str) -> bytes:
    packed = connection.scalars(sa.select(asset_files.c.data).filter_by(**row.own, key=digest)).all()
    try:
        return b"".join(originals.checked(digest, list(packed)))
    except Corrupt as error:
        raise Corrupt(f"A file of the asset {row.asset.name!r} is damaged in the store") from error
