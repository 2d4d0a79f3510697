"""Reads and edits YAML and JSON text, and maps a path to its line. No other package knows YAML."""
