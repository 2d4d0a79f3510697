"""Reads from a cluster the facts that a plan needs."""
