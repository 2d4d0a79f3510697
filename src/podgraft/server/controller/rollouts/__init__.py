"""Drives the delivery of each graft's revisions, and watches the health of their workloads."""
