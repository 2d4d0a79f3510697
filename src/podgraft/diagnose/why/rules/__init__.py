"""The rules of `why`, a module for each family of causes. `stages` runs them."""
