"""The fields of a pod template: their types and defaults, and how to address, compare and patch them."""
