"""The results folder. Rows go to the journal; every read first brings DuckDB up to date."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.files import now
from evalkit.store.journal import Journal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Parameters = Mapping[str, Any] | list[Any] | None


class Store:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "evalkit.duckdb"
        self.cache = folder / ".cache"  # what can be made again
        self._journals = folder / "journal"
        self._turn = threading.RLock()
        self._connection: DuckDBPyConnection | None = None
        self._remembered: dict[tuple[object, ...], tuple[int, list[Any]]] = {}

    @property
    def exists(self) -> bool:
        return self.path.exists() or self._journals.exists()

    @property
    def size(self) -> int:
        """Of the journal. It changes whenever any process stores anything."""
        return sum(path.stat().st_size for path in self._journals.glob("*.jsonl"))

    def journal(self) -> Journal:
        return Journal(self._journals)

    def add(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """Store rows outside a run. `started_at` defaults to now."""
        with closing(self.journal()) as journal:
            for row in rows:
                journal.append(table, {"started_at": now(), **row})

    def rows(self, query: str, parameters: Parameters = None) -> list[Any]:
        with self.connect() as connection:
            return connection.execute(query, parameters).fetchall()

    def remembered(self, query: str, *parameters: object) -> list[Any]:
        """As `rows`, for a small answer that is wanted often. It is kept until a row is stored."""
        key, size = (query, *parameters), self.size
        if self._remembered.get(key, (None,))[0] != size:
            self._remembered[key] = size, self.rows(query, list(parameters))
        return self._remembered[key][1]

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
    def connect(self, *, read_only: bool = False) -> Iterator["DuckDBPyConnection"]:
        """Keep it short: others wait. Queries made inside the block share the connection."""
        from evalkit.store.connection import connected

        with self._turn:
            if self._connection:
                yield self._connection
                return
            with connected(self.path, self._journals, self.cache, read_only=read_only) as opened:
                self._connection = opened
                try:
                    yield opened
                finally:
                    self._connection = None
