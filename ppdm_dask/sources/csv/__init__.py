"""CSV and TSV files. DuckDB finds their dialect and splits their cells."""
