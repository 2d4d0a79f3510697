"""Finding the kubectl lines in a container's script, and importing those that edit a pod template."""
