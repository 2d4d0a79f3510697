"""Importing the patches of a kustomization."""
