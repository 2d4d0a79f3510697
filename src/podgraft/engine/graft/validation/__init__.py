"""The checks that a graft must pass when it is read."""
