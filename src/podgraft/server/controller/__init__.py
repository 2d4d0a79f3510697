"""The leader's work: updating workloads, checking pods and writing each graft's status."""
