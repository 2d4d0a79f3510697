"""The rules of `podgraft check`, which finds mistakes in manifest files without asking a cluster."""
