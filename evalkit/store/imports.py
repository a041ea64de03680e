"""Results that `import` kept."""

from typing import Any

from evalkit.store.database import Store

_MOST = 10


def latest_imports(store: Store) -> list[tuple[str, str, float | None, list[Any]]]:
    """(source, baseline, value, rows) for the last import of each recent source, newest first."""
    if not store.exists:
        return []
    rows_of = """SELECT id, file, line, task_id, arm, task_group, success, cost, error, agent
        FROM imported WHERE id IN (SELECT unnest(trials) FROM imports WHERE id = ?)
        ORDER BY started_at, id"""
    with store.connect():
        imports = store.rows(
            """SELECT source, baseline, value, id FROM imports
            QUALIFY row_number() OVER (PARTITION BY source ORDER BY started_at DESC) = 1
            ORDER BY started_at DESC LIMIT ?""",
            [_MOST],
        )
        return [(name, arm, value, store.rows(rows_of, [key])) for name, arm, value, key in imports]
