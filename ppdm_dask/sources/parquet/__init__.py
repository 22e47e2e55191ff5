"""Parquet files: their footers, their rows, and the columns that a table maps onto them."""
