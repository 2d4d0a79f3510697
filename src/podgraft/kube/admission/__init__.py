"""What the API server refuses although the pod is valid: by a namespace's rules, or as an update."""
