"""The results folder. Rows go to the journal; every read first brings DuckDB up to date."""

import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock

from evalkit.errors import InputError
from evalkit.files import now
from evalkit.store import schema
from evalkit.store.ingest import ingest
from evalkit.store.journal import Journal

log = logging.getLogger("evalkit")
_SETTINGS: dict[str, Any] = {
    "memory_limit": "500MB",
    "threads": 2,
    "preserve_insertion_order": False,
    "autoinstall_known_extensions": False,
}
_DAMAGE = ("not a valid duckdb", "corrupt database", "could not read", "serializ", "replaying wal")
_IN_USE = ("could not set lock", "different configuration", "already open", "another process")
Parameters = Mapping[str, Any] | list[Any] | None


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "evalkit.duckdb"
        self.cache = folder / ".cache"  # what can be made again
        self._turn = threading.RLock()
        self._connection: duckdb.DuckDBPyConnection | None = None

    @property
    def exists(self) -> bool:
        return self.path.exists() or (self.folder / "journal").exists()

    def journal(self) -> Journal:
        return Journal(self.folder / "journal")

    def add(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """Store rows outside a run. `started_at` defaults to now."""
        with closing(self.journal()) as journal:
            for row in rows:
                journal.append(table, {"started_at": now(), **row})

    def rows(self, query: str, parameters: Parameters = None) -> list[Any]:
        with self.connect() as connection:
            return connection.execute(query, parameters).fetchall()

    def records(self, query: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        with self.connect() as connection:
            cursor = connection.execute(query, parameters)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def arrays(self, query: str, parameters: Parameters = None) -> dict[str, Any]:
        with self.connect() as connection:
            return connection.execute(query, parameters).fetchnumpy()

    def sync(self) -> None:
        with self.connect():
            pass

    @contextmanager
    def connect(self, *, read_only: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
        """Keep it short: others wait. Queries made inside the block share the connection."""
        with self._turn:
            if self._connection:
                yield self._connection
                return
            self.cache.mkdir(parents=True, exist_ok=True)
            with FileLock(self.cache / "database.lock"):
                path, connection = self._open()
                try:
                    if read_only:
                        connection.close()
                        connection = duckdb.connect(path, read_only=True, config=_SETTINGS)
                    self._connection = connection
                    yield connection
                except duckdb.Error as error:
                    if _says(error, _DAMAGE):
                        _set_aside(path)
                        raise InputError("damaged; run again to rebuild it", path) from None
                    if isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException):
                        raise InputError(str(error), path) from None
                    raise
                finally:
                    self._connection = None
                    connection.close()

    def _open(self) -> tuple[Path, duckdb.DuckDBPyConnection]:
        # While a notebook holds the database, a spare built from the same journal stands in.
        for path in (self.path, self.cache / "spare.duckdb"):
            try:
                try:
                    return path, self._up_to_date(path)
                except duckdb.Error as error:
                    if not _says(error, _DAMAGE):
                        raise
                    _set_aside(path)
                    return path, self._up_to_date(path)
            except duckdb.Error as error:
                if not _says(error, _IN_USE):
                    raise InputError(f"{error}. The journal is unharmed.", path) from None
        raise InputError("another program holds the database and its spare; close it", self.path)

    def _up_to_date(self, path: Path) -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(path, config=_SETTINGS)
        try:
            try:
                [(version,)] = connection.execute("SELECT format FROM meta").fetchall()
            except duckdb.CatalogException:
                connection.execute(schema.CREATE)
                version = schema.FORMAT
            if version > schema.FORMAT:
                raise InputError("written by a newer evalkit; upgrade to read it", path)
            ingest(connection, self.folder / "journal")
        except BaseException:
            connection.close()
            raise
        return connection


def _says(error: Exception, phrases: tuple[str, ...]) -> bool:
    """DuckDB raises one class for many causes, so only the message tells them apart."""
    opening = str(error).lower().partition("\n")[0]
    return any(phrase in opening for phrase in phrases)


def _set_aside(path: Path) -> None:
    stamp = now().replace(":", "")
    for file in (path, path.with_name(path.name + ".wal")):
        if file.exists():
            file.rename(file.with_name(f"{file.name}.damaged-{stamp}"))
    log.warning("%s is damaged. It is kept aside, and rebuilt from the journal.", path)
