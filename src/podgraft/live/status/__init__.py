"""Which workloads have each graft, and why the others do not: what `status`, `restart` and `why` share."""
