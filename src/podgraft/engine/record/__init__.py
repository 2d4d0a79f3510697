"""The annotation that says what grafts changed in a workload, and undoing those changes."""
