"""Changing assets: uploads, the end of a build, rollback and deletion."""

import secrets
from contextlib import AbstractContextManager

import sqlalchemy as sa
import zstandard

from agentmem_kv import assets
from agentmem_kv.errors import Conflict, InvalidRequest
from agentmem_kv.internal.v1.assets_pb2 import BuildState
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import PRIVATE, SHARED
from agentmem_kv.times import now_ms
from agentmem_kv.v1 import asset_pb2 as api
from agentmem_segment_store import notes, schema
from agentmem_segment_store.assets import rows
from agentmem_segment_store.assets.rows import Row
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import asset_files, asset_indexes, asset_versions


def changing(
    database: Database, actor: Actor, *, durable: bool = True
) -> AbstractContextManager[sa.Connection]:
    return database.write(actor.tenant, durable=durable, keys=["assets"])


def put(database: Database, actor: Actor, request: api.PutAssetRequest) -> api.PutAssetResponse:
    """The gateway has sorted the files, and hashed their content. One without a path is only to be kept."""
    contents = {
        file.sha256: {"size_bytes": len(file.content), "data": zstandard.compress(file.content)}
        for file in request.files
        if file.HasField("content")
    }
    manifest = api.ListAssetFilesResponse(files=[file for file in request.files if file.path])
    for file in manifest.files:
        file.ClearField("content")
    with changing(database, actor) as connection:
        (row := _target(connection, actor, request)).save(connection)
        listed = sa.select(asset_files.c.key, asset_files.c.size_bytes).filter_by(**row.own)
        sizes = dict(connection.execute(listed).tuples().all())
        sizes |= {key: content["size_bytes"] for key, content in contents.items()}
        if (total := sum(sizes.get(file.sha256, 0) for file in manifest.files)) > assets.MAX_VERSION_BYTES:
            raise InvalidRequest(
                f"The files hold {total:,} bytes, more than the limit of {assets.MAX_VERSION_BYTES:,}"
            )
        # Content that is sent again replaces what is there, which may be damaged.
        files = [row.own | {"key": key} | content for key, content in contents.items()]
        database.insert(connection, asset_files, files, replace=True)
        if missing := sorted({file.sha256 for file in request.files} - sizes.keys()):
            return api.PutAssetResponse(asset=row.shown(), missing=missing)
        asset = row.asset
        if unchanged := _is_version(connection, row, asset.version, manifest, request.revision):
            row.settle()
        elif not _is_version(connection, row, asset.building_version, manifest, request.revision):
            _add_version(connection, row, manifest, request.revision, actor.owner)
        row.save(connection)
        return api.PutAssetResponse(asset=row.shown(), unchanged=unchanged)


def _target(connection: sa.Connection, actor: Actor, request: api.PutAssetRequest) -> Row:
    row = rows.find(connection, actor, request.scope, request.name)
    if row is None or (request.visibility == PRIVATE and row.asset.owner != actor.owner):
        asset = api.Asset(
            id=secrets.token_hex(12),
            scope=request.scope,
            name=request.name,
            kind=request.kind,
            owner=actor.owner,
            visibility=SHARED,
            status=assets.BUILDING,
        )
        row = Row(actor.tenant, asset)
    row.check_writer(actor)
    if row.asset.kind != request.kind:
        raise Conflict(f"The asset {row.asset.name!r} is of the kind {row.asset.kind}. Choose another name")
    # An upload may fail, so it never lets anyone read what is there already.
    if row.archived or (row.asset.visibility, request.visibility) == (PRIVATE, SHARED):
        state = assets.ARCHIVED if row.archived else PRIVATE
        raise Conflict(f"The asset {row.asset.name!r} is {state}. Change that on the page, or with a PATCH")
    row.asset.visibility = request.visibility or row.asset.visibility
    return row


def _is_version(
    connection: sa.Connection, row: Row, number: int, manifest: api.ListAssetFilesResponse, revision: str
) -> bool:
    return (
        bool(number)
        and rows.version_of(connection, row, number).revision == revision
        and rows.manifest_of(connection, row, number) == manifest
    )


def _add_version(
    connection: sa.Connection, row: Row, manifest: api.ListAssetFilesResponse, revision: str, author: str
) -> None:
    asset = row.asset
    number = 1 + (
        connection.scalar(sa.select(sa.func.max(asset_versions.c.version)).filter_by(**row.own)) or 0
    )
    version = api.AssetVersion(
        version=number,
        status=assets.BUILDING,
        revision=revision,
        files=len(manifest.files),
        author=author,
        created_ms=now_ms(),
    )
    packed = {
        "body": version.SerializeToString(),
        "manifest": zstandard.compress(manifest.SerializeToString()),
    }
    connection.execute(asset_versions.insert().values(**row.own, version=number, **packed))
    row.settle(assets.BUILDING)
    asset.building_version, asset.building_files = number, version.files


def note_build(database: Database, actor: Actor, request: BuildState) -> api.Asset:
    """A version that is ready is served from now on, unless another has been asked for since."""
    with changing(database, actor, durable=request.is_done) as connection:
        row, number = rows.by_id(connection, actor.tenant, request.edition.asset_id), request.edition.version
        version = rows.version_of(connection, row, number)
        if request.is_done and version.status == assets.BUILDING:
            version.status, version.error = assets.FAILED if request.error else assets.READY, request.error
            version.description, version.warnings[:] = request.description, request.warnings
            stored = asset_versions.update().filter_by(**row.own, version=number)
            connection.execute(stored.values(body=version.SerializeToString()))
        if number == row.asset.building_version:
            row.asset.indexed_files = request.indexed_files
            if request.is_done:
                if version.status == assets.READY:
                    row.serve(version)
                row.settle(version.status, version.error)
                row.save(connection)
            else:
                row.save_progress(connection)
        return row.shown()


def update(database: Database, actor: Actor, request: api.UpdateAssetRequest) -> api.UpdateAssetResponse:
    with changing(database, actor) as connection:
        (row := rows.named(connection, actor, request.scope, request.name)).check_writer(actor)
        if request.version:
            if (version := rows.version_of(connection, row, request.version)).status != assets.READY:
                raise Conflict(f"Version {version.version} cannot be served, because it is not ready")
            row.serve(version)
            row.settle()
        row.archived = request.archived if request.HasField("archived") else row.archived
        row.asset.visibility = request.visibility or row.asset.visibility
        row.save(connection)
        return api.UpdateAssetResponse(asset=row.shown())


def delete(database: Database, actor: Actor, request: api.DeleteAssetRequest) -> api.DeleteAssetResponse:
    def transaction() -> None:
        with changing(database, actor) as connection:
            (row := rows.named(connection, actor, request.scope, request.name)).check_writer(actor)
            connection.execute(schema.assets.delete().filter_by(tenant=actor.tenant, id=row.asset.id))
            notes.note(database, connection, actor.tenant, [assets.erasure_digest(row.asset.id)])

    database.with_room(transaction)
    database.with_room(database.scrub)
    return api.DeleteAssetResponse()


def purge(database: Database, actor: Actor, request: api.PurgeAssetRequest) -> api.PurgeAssetResponse:
    """A purged version keeps its number, because retrievers know an index by it."""

    def transaction() -> int:
        with changing(database, actor) as connection:
            (row := rows.named(connection, actor, request.scope, request.name)).check_writer(actor)
            if row.asset.building_version:
                raise Conflict(f"A version of {row.asset.name!r} is being built. Purge once it is ready")
            others = sa.select(asset_versions.c.body).filter_by(**row.own)
            bodies = connection.scalars(others.where(asset_versions.c.version != row.asset.version)).all()
            doomed = [one for one in map(api.AssetVersion.FromString, bodies) if one.status != assets.PURGED]
            for version in doomed:
                version.status, version.description, version.error = assets.PURGED, "", ""
                del version.warnings[:]
                stored = asset_versions.update().filter_by(**row.own, version=version.version)
                connection.execute(
                    stored.values(body=version.SerializeToString(), manifest=zstandard.compress(b""))
                )
            served = rows.manifest_of(connection, row, row.asset.version).files if row.asset.version else ()
            held = {*connection.scalars(sa.select(asset_files.c.key).filter_by(**row.own))}
            for some in batches(sorted(held - {file.sha256 for file in served})):
                connection.execute(
                    asset_files.delete().filter_by(**row.own).where(asset_files.c.key.in_(some))
                )
            connection.execute(asset_indexes.delete().filter_by(**row.own))
            own = schema.assets.update().filter_by(tenant=actor.tenant, id=row.asset.id)
            connection.execute(own.values(overviews=None, overviews_version=0, stamp=rows.new_stamp()))
            notes.note(database, connection, actor.tenant, [assets.erasure_digest(row.asset.id)])
            return len(doomed)

    purged = database.with_room(transaction)
    database.with_room(database.scrub)
    return api.PurgeAssetResponse(versions=purged)
