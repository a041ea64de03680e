"""The user's own SQL, on a connection that cannot change the store."""

from pathlib import Path
from typing import Any

import duckdb

from evalkit.errors import InputError
from evalkit.store.database import Store


def user_query(
    store: Store, query: str, parquet: Path | None = None
) -> tuple[list[str], list[Any]]:
    """Column names and rows. With `parquet`, they are written there too."""
    with store.connect(read_only=True) as connection:
        try:
            relation = connection.sql(query)
            if relation is None:
                raise InputError("That statement gives no rows. `sql` only reads.")
            if parquet:
                relation.write_parquet(str(parquet))
            # Fetching a time zone would need pytz.
            zoned = [
                f"#{place}::VARCHAR" if "WITH TIME ZONE" in str(kind) else f"#{place}"
                for place, kind in enumerate(relation.types, 1)
            ]
            return relation.columns, relation.project(", ".join(zoned)).fetchall()
        except duckdb.Error as error:
            raise InputError(str(error)) from None
