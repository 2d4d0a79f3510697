"""The rules of `podgraft explain`, which turn a pasted error message into findings."""
