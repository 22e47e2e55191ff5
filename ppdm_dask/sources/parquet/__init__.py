"""A lake of plain Parquet files as a table."""
