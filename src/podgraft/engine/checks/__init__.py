"""Checks of a merged template: errors refuse a graft, and warnings do not."""
