"""Trying a set of grafts on an object, and finding which grafts or defaults must be left out."""
