"""Bring a database up to date with the journal, reading only what is new."""

import json
import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from duckdb import DuckDBPyConnection

from evalkit.store.journal import read_journal
from evalkit.store.schema import AFTER_ARRIVAL, TABLES

log = logging.getLogger("evalkit")
_DUCKDB_LINE_LIMIT = 2**16  # raised to the longest line, as its buffers are twice this


def ingest(connection: DuckDBPyConnection, folder: Path) -> None:
    done = dict(connection.execute("FROM journal_files").fetchall())
    behind = [
        path
        for path in sorted(folder.glob("*.jsonl"))
        if path.stat().st_size > done.get(path.name, 0)
    ]
    if not behind:
        return
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch, ExitStack() as stack:
        spools: dict[str, IO[bytes]] = {}
        lines = dict.fromkeys(TABLES, 0)
        longest, damaged, reached = _DUCKDB_LINE_LIMIT, 0, {}
        for path in behind:
            position = done.get(path.name, 0)
            for kind, line in read_journal(path, position):
                position += len(line)
                reached[path.name] = position
                if kind not in TABLES:
                    damaged += kind != "journal"
                    continue
                if kind not in spools:
                    spools[kind] = stack.enter_context(Path(scratch, kind).open("wb"))
                spools[kind].write(line)
                lines[kind] += 1
                longest = max(longest, len(line))
        stack.close()
        connection.begin()
        for table in TABLES:
            if table in spools:
                damaged += lines[table] - _load(connection, table, spools[table].name, longest)
        connection.execute(
            "INSERT OR REPLACE INTO journal_files SELECT key, value FROM json_each(?)",
            [json.dumps(reached)],
        )
        connection.commit()
    if damaged:
        log.warning("Skipped %d damaged line(s) in %s.", damaged, folder)


def _load(connection: DuckDBPyConnection, table: str, file: str, longest: int) -> int:
    """Add the rows in `file` that the table lacks, and count the readable ones."""
    columns = {row[0]: row[1] for row in connection.execute(f"DESCRIBE {table}").fetchall()}
    source = """(FROM read_json($file, columns = $columns, format = 'newline_delimited',
        ignore_errors = true, maximum_object_size = $longest)
        WHERE id IS NOT NULL AND started_at IS NOT NULL)"""
    values = {"file": file, "columns": columns, "longest": longest + 1}
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE arrived AS SELECT id, started_at FROM {source}", values
    )
    [(readable, distinct)] = connection.execute(
        "SELECT count(*), count(DISTINCT hash(id, started_at)) FROM arrived"
    ).fetchall()
    # A journal file that was copied or restored must not count twice.
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE held AS SELECT id, started_at FROM {table} "
        "WHERE started_at >= (SELECT min(started_at) FROM arrived)"
    )
    connection.execute("DELETE FROM arrived WHERE (id, started_at) IN (FROM held)")
    once = "" if readable == distinct else "DISTINCT ON (id, started_at)"
    connection.execute(
        f"INSERT INTO {table} SELECT {once} * FROM {source} ANTI JOIN held USING (id, started_at)",
        values,
    )
    if table in AFTER_ARRIVAL:
        connection.execute(AFTER_ARRIVAL[table])
    return int(readable)
