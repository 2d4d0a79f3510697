"""Finds and opens the stores that a Cluster names, checks whose they are, and inspects what they hold."""
