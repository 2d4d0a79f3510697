"""Applies grafts to manifest files, for `podgraft render`."""
