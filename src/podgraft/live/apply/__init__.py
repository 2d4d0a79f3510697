"""`apply`, `remove` and `hook`: find the workloads, write them in turn, and wait for their pods."""
