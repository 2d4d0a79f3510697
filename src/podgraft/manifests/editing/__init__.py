"""Writes values as YAML or JSON text, and splices changes into a document's own text."""
