"""Judging a rollout from a workload and its pods, and naming what holds it up."""
