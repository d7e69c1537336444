"""Every test that takes `settings` or `database` runs on SQLite and on PostgreSQL."""

import uuid

import pytest

from agentmem_kv.settings import Settings
from agentmem_segment_store.opening import open_store


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.real)])
def settings(request, tmp_path):
    if request.param == "sqlite":
        return Settings(data_dir=tmp_path / "store")
    return Settings(database_url=request.getfixturevalue("postgres").create(f"test_{uuid.uuid4().hex}"))


@pytest.fixture
def database(settings):
    with open_store(settings) as opened:
        yield opened


def change(database, statement):
    with database.write("") as connection:
        connection.execute(statement)


def rows(database, statement):
    with database.read() as connection:
        return connection.execute(statement).all()
