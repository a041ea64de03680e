"""The journal, the DuckDB schema and all SQL."""
