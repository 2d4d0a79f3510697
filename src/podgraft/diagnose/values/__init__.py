"""Rules for values that reach the container and are probably wrong. `why` and `check` both ask them."""
