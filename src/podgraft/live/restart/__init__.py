"""`podgraft restart`: gives a stored graft to the pods that are older than it, by replacing them."""
