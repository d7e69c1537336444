"""The inspector's log: figures for many requests, and text for the latest few."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
import zstandard

from agentmem_kv.erasures import MESSAGES, WHOLE_TENANT
from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_segment_store import dag, originals
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import erasures, requests
from agentmem_segment_store.schema import request_details as details
from agentmem_segment_store.schema import request_heads as heads

_KEPT_FIGURES = 100_000
_TRIM_S = 10.0
_COUNTS = (
    *("tokens_before", "tokens_after", "prompt_tokens", "cached_tokens"),
    *("extra_rounds", "extra_prompt_tokens", "extra_uncached_tokens", "extra_written_tokens"),
)


class RequestLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._trim_at: dict[str, float] = defaultdict(float)

    def put(self, batch: pb.PutRequestsRequest) -> None:
        """Writing a batch again changes nothing."""
        database = self._database
        for tenant in sorted({each.tenant for each in batch.requests}):
            entries = [each for each in batch.requests if each.tenant == tenant]
            with database.write(tenant, keys=["log"]) as connection:
                # The tenant, messages or an original may have been deleted while an entry waited.
                noted = sa.select(*erasures.c["digest", "erased_ms"]).filter_by(tenant=tenant)
                noted = noted.where(erasures.c.digest.in_((WHOLE_TENANT, MESSAGES)))
                erased_ms = {row.digest: row.erased_ms for row in connection.execute(noted)}
                entries = [each for each in entries if each.started_ms > erased_ms.get(WHOLE_TENANT, -1)]
                database.insert(connection, requests, [_figures(each) for each in entries])
                gone = originals.missing(
                    connection, tenant, {digest for each in entries for digest in each.digests}
                )
                kept = [
                    each
                    for each in entries
                    if gone.isdisjoint(each.digests) and each.started_ms >= erased_ms.get(MESSAGES, -1)
                ]
                database.insert(connection, details, [_detail(each) for each in kept])
                used = {each.head_id for each in kept}
                database.insert(
                    connection,
                    heads,
                    [_head(each) for each in batch.heads if each.tenant == tenant and each.id in used],
                )
                if time.monotonic() >= self._trim_at[tenant]:
                    self._trim_at[tenant] = time.monotonic() + _TRIM_S
                    _trim(connection, tenant, batch.kept_details)

    def list(self, query: pb.ListRequestsRequest) -> pb.ListRequestsResponse:
        own_detail = sa.and_(details.c.tenant == requests.c.tenant, details.c.id == requests.c.id)
        latest = (
            sa.select(requests, sa.select(details.c.labels).where(own_detail).label("labels"))
            .where(*_conditions(query))
            .order_by(requests.c.started_ms.desc(), requests.c.id.desc())
            .limit(query.limit)
        )
        with self._database.read() as connection:
            return pb.ListRequestsResponse(
                requests=[pb.LoggedRequest(**row) for row in connection.execute(latest).mappings()]
            )

    def sum(self, query: pb.SumRequestsRequest) -> pb.SumRequestsResponse:
        answered = requests.c.status == 200
        counted = dict.fromkeys(_COUNTS, answered) | {
            "prompt_tokens": answered & requests.c.cached_tokens.is_not(None)
        }
        series = (
            sa.select(
                ((requests.c.started_ms - query.since_ms) // query.step_ms).label("part"),
                sa.func.count().label("requests"),
                sa.func.count().filter(~answered).label("failed"),
                *(
                    sa.cast(sa.func.sum(requests.c[name]).filter(condition), sa.BigInteger).label(name)
                    for name, condition in counted.items()
                ),
                sa.func.avg(requests.c.duration_ms).label("mean_ms"),
                sa.func.max(requests.c.duration_ms).label("max_ms"),
                sa.func.avg(requests.c.duration_ms - requests.c.engine_ms).label("mean_own_ms"),
            )
            .where(requests.c.tenant == query.tenant, requests.c.started_ms >= query.since_ms)
            .group_by("part")
            .order_by("part")
        )
        with self._database.read() as connection:
            return pb.SumRequestsResponse(
                series=[pb.Traffic(**row) for row in connection.execute(series).mappings()]
            )

    def get(self, tenant: str, request_id: str) -> pb.GetRequestResponse:
        key = {"tenant": tenant, "id": request_id}
        with self._database.read() as connection:
            if (
                figures := connection.execute(sa.select(requests).filter_by(**key)).mappings().first()
            ) is None:
                raise NotFound(f"The log holds no request {request_id}")
            found = pb.GetRequestResponse(request=pb.LoggedRequest(**figures))
            if detail := connection.execute(sa.select(details).filter_by(**key)).first():
                found.request.labels = detail.labels or b""
                found.request.detail_json = zstandard.decompress(detail.content).decode()
                if head := connection.scalar(
                    sa.select(heads.c.content).filter_by(tenant=tenant, id=detail.head_id)
                ):
                    found.head = zstandard.decompress(head)
                if detail.conversation_id:
                    path, others = dag.surroundings(connection, tenant, detail.conversation_id, detail.tip_id)
                    found.path.extend(path)
                    found.others.extend(others)
        return found


def _conditions(query: pb.ListRequestsRequest) -> Iterator[sa.ColumnElement[bool]]:
    columns = requests.c
    yield columns.tenant == query.tenant
    yield columns.started_ms >= query.since_ms
    if query.until_ms:
        yield columns.started_ms <= query.until_ms
    if query.below_id:
        yield sa.or_(columns.started_ms < query.until_ms, columns.id < query.below_id)
    if query.key_name:
        yield columns.key_name == query.key_name
    if start := query.run_start:
        yield sa.or_(
            *(id_.between(start, start.ljust(64, b"\xff")) for id_ in columns["run_id", "conversation_id"])
        )
    if query.max_status:
        yield columns.status.between(query.min_status, query.max_status)
    if query.id_start:
        yield columns.id.startswith(query.id_start, autoescape=True)


def _figures(entry: pb.LoggedRequest) -> dict[str, Any]:
    unknown = {name: None for name in _COUNTS if not entry.HasField(name)}  # type: ignore[arg-type]
    return {column.name: getattr(entry, column.name) for column in requests.c} | unknown


def _detail(entry: pb.LoggedRequest) -> dict[str, Any]:
    row = {column.name: getattr(entry, column.name) for column in details.c if column.name != "content"}
    return row | {"content": zstandard.compress(entry.detail_json.encode())}


def _head(head: pb.Head) -> dict[str, Any]:
    return {"tenant": head.tenant, "id": head.id, "content": zstandard.compress(head.content)}


def _trim(connection: sa.Connection, tenant: str, kept_details: int) -> None:
    for table, kept in ((requests, _KEPT_FIGURES), (details, kept_details)):
        times = sa.select(table.c.started_ms).filter_by(tenant=tenant).order_by(table.c.started_ms.desc())
        if (oldest_ms := connection.scalar(times.offset(kept - 1).limit(1))) is not None:
            connection.execute(table.delete().filter_by(tenant=tenant).where(table.c.started_ms < oldest_ms))
    drop_unused_heads(connection, tenant)


def drop_unused_heads(connection: sa.Connection, tenant: str) -> None:
    used = sa.select(details.c.head_id).filter_by(tenant=tenant)
    connection.execute(heads.delete().filter_by(tenant=tenant).where(heads.c.id.not_in(used)))
