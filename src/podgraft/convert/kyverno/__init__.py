"""Importing the mutate rules of Kyverno's ClusterPolicy and Policy, as Kyverno 1.19 runs them."""
