"""Kubernetes' small text formats: names, quantities, selectors, versions and the like."""
