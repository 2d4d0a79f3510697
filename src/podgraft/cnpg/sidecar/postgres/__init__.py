"""PostgreSQL's own files: the data directory and WAL segments."""
