"""What each owner has used, by day."""

from collections import defaultdict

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
    with database.read() as connection:
        rows = connection.execute(query if actor.admin else query.filter_by(owner=actor.owner.encode())).all()
    days, pairs = (
        defaultdict[tuple[int, str, str], UsageRow](UsageRow),
        defaultdict[tuple[str, str], UsageRow](UsageRow),
    )
    for day, body in rows:
        one = UsageRow.FromString(body)
        usage.add(days[day, one.owner, one.model], one)
        usage.add(pairs[one.owner, one.client], one)
    owners, clients = defaultdict[str, UsageRow](UsageRow), defaultdict[str, UsageRow](UsageRow)
    found = GetUsageResponse(
        since=times.iso_day(request.first_day), until=times.iso_day(request.last_day), total=UsageRow()
    )
    for (owner, client), one in pairs.items():
        for total in (owners[owner], clients[client], found.total):
            usage.add(total, one)
    for owner in sorted(owners):
        found.owners.add(owner=owner).MergeFrom(owners[owner])
    for client in sorted(clients):
        found.clients.add(client=client).MergeFrom(clients[client])
    for day, owner, model in sorted(days):
        found.days.add(day=times.iso_day(day), owner=owner, model=model).MergeFrom(days[day, owner, model])
    return found


def drop_old(database: Database) -> None:
    is_old = table.c.day < times.today() - usage.KEPT_DAYS
    with database.read() as connection:
        tenants = connection.scalars(sa.select(table.c.tenant).where(is_old).distinct()).all()
    for tenant in tenants:
        with database.write(tenant) as connection:
            connection.execute(table.delete().filter_by(tenant=tenant).where(is_old))


OPERATIONS: list[Operation[Database]] = [tally, summed]
