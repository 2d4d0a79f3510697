"""Uploading and fetching WAL segments ahead of the requests for them."""
