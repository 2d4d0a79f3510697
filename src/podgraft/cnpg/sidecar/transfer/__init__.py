"""Uploads and fetches WAL segments, ahead of PostgreSQL's requests where it can."""
