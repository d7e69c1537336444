"""Opening the store that the settings name, and migrating it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from agentmem_kv.errors import StartupError, Unavailable
from agentmem_kv.settings import Settings
from agentmem_segment_store.database import EVERY_TENANT, Database
from agentmem_segment_store.sqlite import Sqlite


@contextmanager
def open_store(settings: Settings, *, as_it_is: bool = False) -> Iterator[Database]:
    """Creates or upgrades the store. `as_it_is` does neither, and needs one to be there."""
    with closing(_connect(settings, as_it_is)) as database:
        try:
            if not as_it_is:
                migrate(database)
            elif format_of(database) is None:
                raise StartupError("it holds no store")
        except (Unavailable, StartupError) as error:
            raise StartupError(f"Cannot open the store {database.name}: {error}") from error
        yield database


def _connect(settings: Settings, must_exist: bool) -> Database:
    if settings.database_url:
        try:
            from agentmem_segment_store.postgres import Postgres

            return Postgres(settings.database_url, settings.database_password)
        except ImportError as error:
            raise StartupError("PostgreSQL needs the extra `postgres`") from error
        except (ValueError, sa.exc.ArgumentError) as error:
            raise StartupError("database_url must be like postgresql://user@host:5432/name") from error
    path = settings.data_dir / "store.sqlite"
    if must_exist and not path.is_file():
        raise StartupError(f"There is no store in {settings.data_dir}. Set --data-dir")
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StartupError(f"Cannot use the data folder {settings.data_dir}: {error.strerror}") from error
    return Sqlite(path)


def format_of(database: Database) -> str | None:
    """None for an empty database. One from a newer release is refused, and stays untouched."""
    with database.read() as connection:
        found = MigrationContext.configure(connection).get_current_revision()
    known = {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}
    if found is not None and found not in known:
        raise StartupError(f"its format, {found}, is from a newer release. Upgrade AgentMem-KV")
    return found


def migrate(database: Database, to: str = "head") -> None:
    """Replicas that start together take turns, and the later ones find nothing left to do."""
    config = _config()
    if format_of(database) != ScriptDirectory.from_config(config).get_current_head():
        with database.write(EVERY_TENANT, durable=True) as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, to)


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "agentmem_segment_store:migrations")
    return config
