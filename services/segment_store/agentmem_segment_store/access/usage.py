"""What each owner has used, by day."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

import sqlalchemy as sa

from agentmem_kv import times, usage
from agentmem_kv.errors import DiskFull
from agentmem_kv.features import Operation
from agentmem_kv.internal.v1.access_pb2 import Spendings, Tallies, UsageQuery
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1.access_pb2 import GetUsageResponse, UsageRow
from agentmem_segment_store.database import Database, Row
from agentmem_segment_store.schema import usage as table


def tally(database: Database, actor: Actor, request: Tallies) -> Spendings:
    by_tenant, found = defaultdict[str, list[Row]](list), Spendings(is_kept=True)
    for each in request.tallies:
        names = {"owner": each.usage.owner.encode(), "model": each.usage.model.encode()}
        place = {
            "tenant": each.tenant,
            "day": each.day,
            "client": each.usage.client,
            "gateway": request.gateway,
        }
        figures = {"tokens": usage.tokens(each.usage), "body": each.usage.SerializeToString()}
        by_tenant[each.tenant].append(names | place | figures)
    try:
        for tenant, rows in by_tenant.items():
            with database.write(tenant) as connection:
                database.insert(connection, table, rows, replace=True)
    except DiskFull:
        found.is_kept = False
    others = sa.select(table.c.tenant, table.c.owner, sa.func.sum(table.c.tokens))
    others = others.where(table.c.day == request.today, table.c.gateway != request.gateway)
    with database.read() as connection:
        for tenant, owner, tokens in connection.execute(others.group_by(table.c.tenant, table.c.owner)):
            found.spendings.add(tenant=tenant, owner=owner.decode(), tokens=int(tokens))
    return found


def summed(database: Database, actor: Actor, request: UsageQuery) -> GetUsageResponse:
    query = sa.select(table.c.day, table.c.body).filter_by(tenant=actor.tenant)
    query = query.where(table.c.day.between(request.first_day, request.last_day), table.c.body != b"")
    query = query if actor.admin else query.filter_by(owner=actor.owner.encode())
    with database.read() as connection:
        rows = [
            (day, UsageRow.FromString(body)) for day, body in connection.execute(query.order_by(table.c.day))
        ]
    pairs, days = (
        defaultdict[tuple[str, str], list[UsageRow]](list),
        defaultdict[tuple[int, str, str], list[UsageRow]](list),
    )
    for day, row in rows:
        pairs[row.owner, row.client].append(row)
        if not request.without_days:
            days[day, row.owner, row.model].append(row)
    sums = [usage.summed(own, owner=owner, client=client) for (owner, client), own in pairs.items()]

    def by(name: str) -> Iterator[UsageRow]:
        for value, own in groupby(sorted(sums, key=attrgetter(name)), attrgetter(name)):
            yield usage.summed([*own], with_signs=True, **{name: value})

    return GetUsageResponse(
        since=times.iso_day(request.first_day),
        until=times.iso_day(request.last_day),
        total=usage.summed(sums),
        owners=by("owner"),
        clients=by("client"),
        days=[
            usage.summed(
                days[day, owner, model], with_signs=False, day=times.iso_day(day), owner=owner, model=model
            )
            for day, owner, model in sorted(days)
        ],
    )


def drop_old(database: Database) -> None:
    is_old = table.c.day < times.today() - usage.KEPT_DAYS
    with database.read() as connection:
        tenants = connection.scalars(sa.select(table.c.tenant).where(is_old).distinct()).all()
    for tenant in tenants:
        with database.write(tenant) as connection:
            connection.execute(table.delete().filter_by(tenant=tenant).where(is_old))


OPERATIONS: list[Operation[Database]] = [tally, summed]
