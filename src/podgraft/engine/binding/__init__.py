"""Filling in a graft's params and CEL expressions for one object, which gives an ordinary graft to merge."""
