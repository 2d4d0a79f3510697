"""What has happened to a workload since its record was written: deploys by its owner, and rollbacks."""
