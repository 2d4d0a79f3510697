"""Finding, opening and claiming the object stores that a Cluster names."""
