"""The engines, barman and WAL-G, which read and write a store. Both have the same interface."""
