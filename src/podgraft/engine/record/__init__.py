"""The annotation of what grafts changed in a workload, and undoing that after deploys or rollbacks."""
