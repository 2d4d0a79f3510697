"""The short way through a plan, for the usual grafts: those that only add to a pod.

It decides nothing. At any conflict, finding or doubt it gives up, and the general merge runs. A law in
tests/engine/additions holds the two equal.
"""
