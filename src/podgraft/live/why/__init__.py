"""Reads from a cluster what `why` needs to know."""
