"""What every replica knows of its cluster, and planning with that knowledge."""
