"""Merging the claims of several grafts into one pod template."""
